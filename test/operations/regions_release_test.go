//go:build upgrade

package operations

import (
	"context"
	"errors"
	"testing"
	"time"

	"raftbus/test/harness"
)

func TestReleaseSharesZeroLagAndAForcedPromotionWithThisBuild(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 2, Entities: harness.Entities(`"Queues": [{"Name": "q"}, {"Name": "waiting"}]`)})
	east := c.Nodes[:2]
	west := []*harness.Node{c.AddNode("--replica", "--region", "west"), c.AddNode("--replica", "--region", "west")}
	for _, n := range east {
		n.Flags = append(n.Flags, "--region", "east")
	}
	// Each region has one node of each build.
	east[0].Program, west[0].Program = harness.Release(t, ""), harness.Release(t, "")
	c.StartAll()
	succeed := func(n *harness.Node, args ...string) {
		t.Helper()
		harness.Eventually(t, args[0]+" "+args[1], func() error {
			if result := n.Run(args...); result.Code != 0 {
				return errors.New(result.Stderr)
			}
			return nil
		})
	}

	for i, leader := range east {
		follower := east[1-i]
		succeed(leader, "node", "transfer-leadership", leader.Name)
		succeed(follower, "geo", "set", "--max-lag", "0")
		sendTo(t, follower, "q", text("copied-"+leader.Name))
		var answers []<-chan error
		senders := make([]func() <-chan error, len(east))
		for j, n := range east {
			senders[j] = attachedSender(t, n, "waiting")
		}
		west[i].Kill()
		for _, send := range senders {
			answers = append(answers, send())
		}
		select {
		case err := <-answers[0]:
			t.Fatalf("under %s, the release answered without the secondary: %v", leader.Name, err)
		case err := <-answers[1]:
			t.Fatalf("under %s, this build answered without the secondary: %v", leader.Name, err)
		case <-time.After(time.Second):
		}
		succeed(follower, "geo", "set", "--max-lag", "none")
		harness.Must(t, errors.Join(<-answers[0], <-answers[1]))
		c.StartAll()
	}

	succeed(east[0], "geo", "set", "--max-lag", "0")
	sendTo(t, east[1], "q", text("last"))
	for _, n := range east {
		n.Kill()
	}
	succeed(west[1], "geo", "promote", "west", "--force", "--yes")
	for _, n := range west {
		n.WaitHealthy()
		if bodies, _ := peek(t, n, "q"); bodies != "copied-n1 copied-n2 last" {
			t.Errorf("%s has %q", n.Name, bodies)
		}
	}
}

// attachedSender opens a link now, and returns a function that sends one message on it in the background.
func attachedSender(t *testing.T, n *harness.Node, queue string) func() <-chan error {
	sender, err := n.Client().NewSender(queue, nil)
	harness.Must(t, err)
	harness.Must(t, sender.SendMessage(harness.Context(t), text("first"), nil))
	return func() <-chan error {
		answer := make(chan error, 1)
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			answer <- sender.SendMessage(ctx, text("second"), nil)
		}()
		return answer
	}
}
