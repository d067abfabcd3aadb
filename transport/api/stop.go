package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"raftbus/broker"
	"raftbus/cluster"
	"raftbus/fsm/model"
)

const (
	askStopIntent = "stop-intent"
	// stopIntentLasts is how long a node has to begin its shutdown, before the others count on it again.
	stopIntentLasts = 10 * time.Second
)

// StopVerdict is the answer to POST /$api/prepare-stop: whether the quorum can spare the node that answered.
type StopVerdict struct {
	Node    string `json:"node"`
	MayStop bool   `json:"mayStop"`
	Reason  string `json:"reason"`
}

// stopIntent is what a node tells the others about its own stop.
type stopIntent struct {
	// Asked means that someone is waiting to stop the node, and Leaving that it may be gone at any moment.
	Asked   bool `json:"asked"`
	Leaving bool `json:"leaving"`
}

// stopper decides whether this node may stop. It marks the node as leaving before it looks at the
// others, so of two nodes that decide at the same time, at least one sees the other's mark.
type stopper struct {
	cluster  *cluster.Namespace
	draining func() bool
	// deciding allows one decision at a time, and is taken before mu.
	deciding sync.Mutex
	// allAskedAt is when every node of this one's quorum was last seen waiting to stop, which ends once the first has gone.
	allAskedAt time.Time

	mu sync.Mutex
	// A refusal leaves allowedAt alone, since whoever was allowed before may still stop the node.
	askedAt, allowedAt time.Time
	undecided          bool
}

func (s *server) handleStops() {
	stops := &stopper{cluster: s.Cluster, draining: s.Draining}
	s.Cluster.Answer(askStopIntent, func() any { return stops.intent() })
	s.handle(http.MethodPost, "prepare-stop", func(caller *broker.Client, r *http.Request) (any, error) {
		// This check needs no quorum.
		if err := caller.Credentials.CheckLocally(model.Path{}, model.ManageRight); err != nil {
			return nil, err
		}
		q := queryOf(r)
		unlessAll := q.flag("unlessAll")
		if q.err != nil {
			return nil, q.err
		}
		return stops.decide(r.Context(), unlessAll), nil
	})
}

func (s *stopper) intent() stopIntent {
	s.mu.Lock()
	defer s.mu.Unlock()
	allowed := time.Since(s.allowedAt) < stopIntentLasts
	return stopIntent{Asked: time.Since(s.askedAt) < stopIntentLasts, Leaving: s.undecided || allowed || s.draining()}
}

func (s *stopper) noteQuestion() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.askedAt, s.undecided = time.Now(), true
}

func (s *stopper) noteVerdict(mayStop bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.askedAt, s.undecided = time.Now(), false
	if mayStop {
		s.allowedAt = s.askedAt
	}
}

func (s *stopper) decide(ctx context.Context, unlessAll bool) StopVerdict {
	s.deciding.Lock()
	defer s.deciding.Unlock()
	s.noteQuestion()
	verdict := StopVerdict{Node: s.cluster.Name()}
	verdict.MayStop, verdict.Reason = s.judge(ctx, unlessAll)
	s.noteVerdict(verdict.MayStop)
	return verdict
}

// judge takes unlessAll to mean that asking every node to stop is a shutdown, and not a restart in turns.
func (s *stopper) judge(ctx context.Context, unlessAll bool) (mayStop bool, reason string) {
	intents := map[string]stopIntent{}
	for _, answer := range cluster.AskAll[stopIntent](ctx, s.cluster, askStopIntent) {
		if answer.Err == nil {
			intents[answer.Node] = answer.Value
		}
	}
	quorum := s.quorumWithSelf(ctx)
	if len(quorum) == 0 {
		return true, "no quorum counts on it"
	}
	if !slices.ContainsFunc(quorum, func(node cluster.NodeStatus) bool { return !intents[node.Name].Asked }) {
		s.allAskedAt = time.Now()
	}
	if unlessAll && time.Since(s.allAskedAt) < stopIntentLasts {
		return true, "every node of its quorum is being stopped"
	}
	var missing []string
	for _, node := range quorum {
		intent, told := intents[node.Name]
		switch {
		case node.Name == s.cluster.Name():
		case !node.Healthy:
			missing = append(missing, node.Name+" is down or behind")
		case intent.Leaving:
			missing = append(missing, node.Name+" is stopping")
		// The first release, which supports only machine version 1, cannot be asked.
		case !told && node.SupportedMachineVersion > 1:
			missing = append(missing, node.Name+" did not answer")
		}
	}
	staying, needed := len(quorum)-1-len(missing), len(quorum)/2+1
	reason = fmt.Sprintf("%d of %d would be left, and the quorum needs %d", staying, len(quorum), needed)
	return staying >= needed, strings.Join(append(missing, reason), "; ")
}

// quorumWithSelf returns the nodes, this one among them, of which a majority must be up for writes
// to go on. Those are the voters, or at a maximum lag of 0 the replicas of one region.
func (s *stopper) quorumWithSelf(ctx context.Context) []cluster.NodeStatus {
	status := s.cluster.Status(ctx)
	at := slices.IndexFunc(status.Nodes, func(node cluster.NodeStatus) bool { return node.ID == s.cluster.NodeID() })
	self := status.Nodes[at]
	switch {
	case self.Voter:
		return slices.DeleteFunc(status.Nodes, func(node cluster.NodeStatus) bool { return !node.Voter })
	case self.Role == cluster.RoleReplica && s.cluster.Regions().Reporter.Status(ctx).MaxLag == time.Duration(0).String():
		return slices.DeleteFunc(status.Nodes, func(node cluster.NodeStatus) bool { return node.Role != self.Role || node.Region != self.Region })
	}
	return nil
}
