package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

const (
	callVouch = "vouch"
	// vouchScrub is how long a node looks for damage of its own before it vouches.
	vouchScrub = time.Second
)

// voucher is a node's word that it has just seen an entry commit, and knows of no damage of its own.
type voucher struct {
	Node       string   `json:"node"`
	Generation uint64   `json:"generation"`
	History    history  `json:"history,omitzero"`
	Members    []member `json:"members"`
	// Bytes is about what a copy of the data takes.
	Bytes int64 `json:"bytes"`
}

func (c *Cluster) vouch(ctx context.Context, _ nothing) (voucher, error) {
	if c.raft.Load() == nil {
		return voucher{}, errors.New("it has not joined a cluster")
	}
	scrubbing, cancel := context.WithTimeout(ctx, vouchScrub)
	defer cancel()
	if err := errors.Join(c.checkFiles(), c.snapshots.Scrub(scrubbing)); c.failOnDamage(err) {
		return voucher{}, err
	}
	if err := c.Barrier(ctx); err != nil {
		return voucher{}, err
	}
	_, _, size := c.latestSnapshot()
	c.View(func(machine *fsm.Machine) { size = max(size, machine.LiveBytes()) })
	return voucher{Node: c.NodeID(), Generation: c.Generation(), History: c.folder.identity().History, Members: c.members(), Bytes: size}, nil
}

// awaitVouchers asks until a majority of the voters vouches. It opens no port, so to them this node is down.
func (f *folder) awaitVouchers(ctx context.Context, config Config) (voucher, error) {
	stored, known := f.remains(), f.readPeers().Members
	addresses := slices.DeleteFunc(f.seeds(config), func(address string) bool { return address == config.Listen || address == config.Advertise })
	errAlone := errors.New("it has no peers to copy from. Put back a good copy of that file, or run `raftbus restore FILE --data DIR` with a backup and an empty folder")
	if len(addresses) == 0 || len(config.Secrets) == 0 {
		return voucher{}, errAlone
	}
	network, err := peer.New(nil, peer.Options{
		Secrets: config.Secrets, Met: func(peer.Identity) {},
		Identity: func() peer.Identity {
			return peer.Identity{Cluster: stored.Cluster, Node: "repairing", Protocol: stored.version(), NewestProtocol: fsm.SupportedVersion}
		},
	})
	if err != nil {
		return voucher{}, err
	}
	ask := func(ctx context.Context, address string) (voucher, error) {
		dialling, cancel := context.WithTimeout(ctx, max(2*time.Second, 6*config.ElectionTimeout))
		defer cancel()
		conn, err := network.Dial(dialling, address, "", peer.Control)
		if err != nil {
			return voucher{}, err
		}
		return exchange[voucher](ctx, conn, callVouch, nothing{})
	}
	// With one or two voters, no majority is without this one.
	voters := votersOf(known)
	hopeless := len(voters) <= 2 && slices.ContainsFunc(voters, func(voter member) bool { return voter.Name == stored.Name })
	for {
		vouched, obstacles := map[string]voucher{}, []string{}
		for _, answer := range askAll(ctx, config.PendingTimeout/2, addresses, ask) {
			if answer.err != nil {
				obstacles = append(obstacles, answer.err.Error())
			} else if given := answer.result; given.Generation > stored.Generation || given.Generation == stored.Generation && given.History == stored.History {
				vouched[given.Node] = given
			}
		}
		for _, promise := range vouched {
			listed, agreed := votersOf(promise.Members), 0
			for _, voter := range listed {
				if _, vouches := vouched[voter.ID]; vouches {
					agreed++
				}
				addresses = append(addresses, voter.Address)
			}
			if agreed >= majorityOf(len(listed)) {
				return promise, nil
			}
		}
		if addresses = distinct(addresses); len(known) == 1 && hopeless {
			return voucher{}, errAlone
		}
		if hopeless || !pause(ctx, tick) {
			return voucher{}, fmt.Errorf("the other voters cannot commit without it, so it may hold the only copy of acknowledged writes (%s). "+
				"Bring a majority of the voters up and start this node again. If no majority is left, run `raftbus node recover --data DIR` on the soundest node",
				strings.Join(obstacles, "; "))
		}
	}
}
