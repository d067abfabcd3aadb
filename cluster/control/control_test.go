package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"raftbus/cluster/host"
	"raftbus/cluster/peer"
)

var own = peer.Identity{Cluster: "ours", Generation: 2, History: "this"}

func newRegistry(joined bool) *Registry {
	return NewRegistry(host.New(slog.New(slog.DiscardHandler), time.Second), func() (peer.Identity, bool) { return own, joined })
}

func TestACallReachesItsHandlerOnlyFromItsCallers(t *testing.T) {
	for name, test := range map[string]struct {
		caller peer.Identity
		joined bool
		// strictest is the narrowest kind of callers that takes this one in.
		strictest Callers
	}{
		"a fellow member":              {own, true, SameGeneration},
		"an earlier generation":        {peer.Identity{Cluster: "ours", Generation: 1}, true, SameCluster},
		"another timeline":             {peer.Identity{Cluster: "ours", Generation: 2, History: "other"}, true, SameCluster},
		"a node without a cluster":     {peer.Identity{}, true, Anyone},
		"before this node has entered": {own, false, Anyone},
	} {
		for _, callers := range []Callers{SameGeneration, SameCluster, Anyone} {
			registry := newRegistry(test.joined)
			Call[int, int]{Name: "double", Callers: callers}.Handle(registry, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
			got := registry.answer(t.Context(), test.caller, request{"double", json.RawMessage("21")})
			if answered := string(got.Result) == "42"; answered != (callers >= test.strictest) {
				t.Errorf("%s, for callers of kind %d, got %+v", name, callers, got)
			}
		}
	}
}

func TestErrorsAreKnownByCodeAndByTheFirstReleasesText(t *testing.T) {
	for text, known := range map[string]*Error{
		"that node is no longer the leader": ErrNotLeader,
		"this node was removed from its cluster: to add it again, start it with an empty data folder": ErrRemoved,
	} {
		if sent := replyOf(known); sent.Error != text {
			t.Errorf("the first release would not know %q", sent.Error)
		}
		if !errors.Is(reply{Error: text}.err(), known) || !errors.Is(replyOf(fmt.Errorf("with context: %w", known)).err(), known) {
			t.Errorf("%s is lost on the way", known.Code)
		}
	}
	if errors.Is(replyOf(ErrRemoved).err(), ErrNotLeader) || errors.Is(replyOf(errors.New("other")).err(), ErrNotLeader) {
		t.Error("another error passes for a lost leadership")
	}
}

func TestAskingTheLeaderRepeatsOnlyWhatIsSafe(t *testing.T) {
	refusal := errors.New("refused")
	for _, repeatable := range []bool{false, true} {
		client := &Client{Registry: newRegistry(true), Self: "me", Leader: func() string { return "me" }}
		answers := []error{ErrNotLeader, refusal, nil}
		call := Call[Nothing, Nothing]{Name: "change", Repeatable: repeatable}
		call.Handle(client.Registry, func(context.Context, Nothing) (Nothing, error) {
			answer := answers[0]
			answers = answers[1:]
			return Nothing{}, answer
		})
		_, err := call.AskLeader(t.Context(), client, Nothing{})
		if repeatable && err != nil || !repeatable && !errors.Is(err, refusal) {
			t.Errorf("with Repeatable %t it gave %v", repeatable, err)
		}
	}
}
