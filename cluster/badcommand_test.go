package cluster

import (
	"errors"
	"strings"
	"testing"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

func TestACommandThatDoesNotDecodeFailsOnlyItsCaller(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	leader, followers := roles(nodes)
	follower, queue, malformed := followers[0], leader.createQueue(), &fsm.Settle{Disposition: 9}

	stream := follower.Stream()
	for _, n := range []*node{leader, follower} {
		if _, err := n.try(malformed); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Fatalf("the node that made it answered %v", err)
		}
	}
	must(t, follower.send(queue, []string{"first"}))
	if follower.Stream() != stream {
		t.Fatal("the refusal ended the node's stream")
	}

	// A node of the first release does not check its own commands, and sends the leader this.
	ended := new(observed)
	follower.Observe(ended)
	eventually(t, "the leader to end the stream", func() error {
		conn, err := follower.port.DialNode(t.Context(), leader.NodeID(), peer.Forward)
		must(t, err)
		defer conn.Close()
		const frameBatch, framePing = 1, 2
		// The answer to the ping shows that the batch was read, unless the follower's own connection has replaced this one.
		_ = errors.Join(conn.Send(frameBatch, fsm.AppendBatch(nil, stream.Epoch(), 1<<20, 1, fsm.AppendCommand(nil, malformed))), conn.Send(framePing, []byte{0}))
		_, _, _ = conn.Receive(nil)
		if _, count := ended.counts(); count == 0 {
			return errors.New("it goes on")
		}
		return nil
	})
	failed := make(chan error, 1)
	stream.Submit(&fsm.Noop{}, func(_ fsm.Result, err error) { failed <- err })
	if err := <-failed; !errors.Is(err, ErrUnavailable) {
		t.Fatalf("past its own node's check it gave %v", err)
	}
	must(t, leader.Err())
	must(t, follower.send(queue, []string{"second"}))
	expectContents(queue, []string{"first", "second"}, nodes...)
}
