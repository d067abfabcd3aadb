package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/cmd/raftbus/client"
	"raftbus/test/faults/lean"
	"raftbus/transport/api"
)

const (
	careQueue   = "care"
	careLetters = careQueue + "/$DeadLetterQueue"
)

// TestDeadLetterCare interrupts a redrive, a purge and a retry wait, beside the usual workload.
func TestDeadLetterCare(t *testing.T) {
	t.Parallel()
	t.Log(expectClean(t, plan{program: program(t), logStore: "bolt", seed: *seedFlag, messages: 500, schedule: []fault{
		{"F1", "kill-leader-in-care", 1, duringCare(func(r *run) { r.kill(r.leader()) })},
		{"F2", "power-cut-all-in-care", 1, duringCare(func(r *run) { r.powerCut(r.nodes()...) })},
	}}))
}

// insist repeats a request until it succeeds or is answered with the status that shows an earlier try did.
func (r *run) insist(method, endpoint string, in, out any, repeated int) {
	r.await("I11", method+" "+endpoint, func() error {
		err := r.nodes()[0].call(method, endpoint, in, out)
		if answer, answered := errors.AsType[*client.Error](err); answered && answer.StatusCode == repeated {
			return nil
		}
		return err
	})
}

// careIDs lists the ids on a path, sorted, for each subject.
func (r *run) careIDs(path string) map[string][]string {
	ids := map[string][]string{}
	for from := int64(1); ; {
		var page struct {
			Messages []struct {
				MessageID, Subject string
				SequenceNumber     int64
			}
		}
		if r.insist(http.MethodGet, fmt.Sprintf("messages?path=%s&from=%d", path, from), nil, &page, 0); len(page.Messages) == 0 {
			return ids
		}
		for _, m := range page.Messages {
			ids[m.Subject], from = append(ids[m.Subject], m.MessageID), m.SequenceNumber+1
			slices.Sort(ids[m.Subject])
		}
	}
}

// sweepCare redrives and purges in turn, one message a step, and reports the end.
func sweepCare(n *node) (done bool, err error) {
	done = true
	for _, action := range []string{"redrive", "purge"} {
		var step api.SweepStep
		err = errors.Join(err, n.call(http.MethodPost, "sweep?path="+careLetters, api.Sweep{Action: action, Most: 1, Where: "sys.Label = '" + action + "'"}, &step))
		done = done && step.Done
	}
	return done, err
}

func abandonForAnHour(n *node) error {
	ctx, cancel := context.WithTimeout(context.Background(), lean.Patience)
	defer cancel()
	sdk, err := azservicebus.NewClientFromConnectionString(n.connectionString(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = sdk.Close(ctx) }()
	receiver, err := sdk.NewReceiverForQueue(careQueue, nil)
	if err != nil {
		return err
	}
	received, err := receiver.ReceiveMessages(ctx, 1, nil)
	if len(received) == 0 {
		return fmt.Errorf("no message came: %v", err)
	}
	return receiver.AbandonMessage(ctx, received[0], &azservicebus.AbandonMessageOptions{PropertiesToModify: map[string]any{"raftbus-retry-after": 3600}})
}

func duringCare(hurt func(*run)) func(*run) {
	return func(r *run) {
		r.insist(http.MethodPost, "entity?path="+careQueue, api.EntityChange{Kind: "queue"}, nil, http.StatusConflict)
		var letters []map[string]string
		for i := range 180 {
			letters = append(letters, map[string]string{"messageId": fmt.Sprint(i), "subject": []string{"redrive", "purge", "keep"}[i%3]})
		}
		r.insist(http.MethodPost, "place?path="+careLetters, map[string]any{"messages": letters}, nil, 0)
		// A request that was repeated may have placed its messages twice.
		before, through := r.careIDs(careLetters), r.follower()
		r.await("I11", "a message to wait for its retry", func() error {
			_, err := sweepCare(through)
			return errors.Join(err, abandonForAnHour(through))
		})

		interrupted := make(chan struct{})
		go func() {
			defer close(interrupted)
			for done, err := false, error(nil); !done && err == nil; {
				done, err = sweepCare(through)
			}
		}()
		hurt(r)
		r.mend()
		<-interrupted
		r.await("I11", "the redrive and the purge to end", func() (err error) {
			for done := false; !done && err == nil; {
				done, err = sweepCare(through)
			}
			return err
		})

		revived, left := r.careIDs(careQueue), r.careIDs(careLetters)
		if len(before) != 3 || len(revived) != 1 || len(left) != 1 || !slices.Equal(revived["redrive"], before["redrive"]) || !slices.Equal(left["keep"], before["keep"]) {
			r.abort("I7", "the dead letters %v became the messages %v and the dead letters %v", before, revived, left)
		}
		var queue api.Entity
		if r.insist(http.MethodGet, "entity?path="+careQueue, nil, &queue, 0); queue.Counts.Retrying == 0 {
			r.abort("I8", "a message that was to wait for an hour is back: %+v", queue.Counts)
		}
		r.insist(http.MethodDelete, "entity?path="+careQueue, nil, nil, http.StatusNotFound)
	}
}
