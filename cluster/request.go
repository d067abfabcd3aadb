package cluster

import (
	"context"

	"raftbus/cluster/control"
)

// Request is like the question of AskAll, but has an argument. A member answers whether the request was for it.
type Request string

// Serve has this node carry the request out with serve.
func (r Request) Serve(n *Namespace, serve func(argument string) (done bool)) {
	control.Call[string, bool]{Name: string(r)}.Handle(n.calls.Registry, func(_ context.Context, argument string) (bool, error) {
		return serve(argument), nil
	})
}

// SendToAll names the members that carried the request out, and those that did not answer. It needs no quorum.
func (r Request) SendToAll(ctx context.Context, n *Namespace, argument string) (done, silent []string) {
	for _, answer := range askMembers[bool](ctx, n, string(r), argument) {
		if answer.Err != nil {
			silent = append(silent, answer.Node)
		} else if answer.Value {
			done = append(done, answer.Node)
		}
	}
	return done, silent
}
