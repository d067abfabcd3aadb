package rival

import (
	"context"
	"errors"
	"sync"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/host"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

// caller keeps calling every member's address while no leader does, so that an empty node there
// learns of this cluster before it founds another. An address that does not answer delays no other.
type caller struct {
	env    host.Env
	raft   *consensus.Raft
	dialer control.Dialer
}

func (c caller) run(ctx context.Context) {
	var calling sync.Map
	var calls sync.WaitGroup
	defer calls.Wait()
	for leaderless := 0; c.env.Rest.Beat(ctx, wait.Tick); {
		leaderless++
		if c.raft.Leader().ID != "" {
			leaderless = 0
		}
		if leaderless < 2 {
			continue
		}
		for _, address := range c.raft.Members().Without(c.raft.ID).Addresses() {
			if _, busy := calling.LoadOrStore(address, true); busy {
				continue
			}
			calls.Go(func() {
				defer calling.Delete(address)
				c.call(ctx, address)
			})
		}
	}
}

// call says all that it has to say in the handshake. It then stays on the line for a while, which
// spares a node that is up further handshakes, and ends at once if that node's process does.
func (c caller) call(ctx context.Context, address string) {
	conn, err := c.dialer.DialAddress(ctx, address, peer.Control)
	if err != nil {
		if errors.Is(err, peer.ErrRefused) {
			wait.For(ctx, c.env.SilenceLimit())
		}
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(c.env.LeaseLimit())
	_, _, _ = conn.Receive(nil)
}
