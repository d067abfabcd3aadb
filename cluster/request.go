package cluster

import (
	"context"

	"raftbus/cluster/control"
)

// Request is like the question of AskAll, but has an argument. A member answers whether the request was for it.
type Request string

// Serve has this node carry the request out with serve.
func (r Request) Serve(n *Node, serve func(argument string) (done bool)) {
	control.Call[string, bool]{Name: string(r)}.Handle(n.calls.Registry, func(_ context.Context, argument string) (bool, error) {
		return serve(argument), nil
	})
}

// SendToAll names the members that carried the request out, and those that did not answer. It needs no quorum.
func (r Request) SendToAll(ctx context.Context, n *Node, argument string) (done, silent []string) {
	members := n.raft.Members()
	for i, outcome := range (control.Call[string, bool]{Name: string(r)}).AskEach(ctx, n.calls, questionTimeout, members, argument) {
		if outcome.Err != nil {
			silent = append(silent, members[i].Name)
		} else if outcome.Result {
			done = append(done, members[i].Name)
		}
	}
	return done, silent
}
