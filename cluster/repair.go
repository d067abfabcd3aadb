package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/cluster/peer"
	"raftbus/fsm"
	"raftbus/snapshots"
)

const (
	callVouch = "vouch"
	// A disk or a memory that keeps failing needs an operator.
	maxRepairs   = 3
	repairWindow = 24 * time.Hour
	// vouchScrub is how long a node looks for damage of its own before it vouches.
	vouchScrub = time.Second
)

// Repairer decides what becomes of a node that has stopped. Use one for the life of the process.
type Repairer struct {
	// rebuilt is when the live bodies were last made anew from the node's own snapshot and log.
	rebuilt time.Time
}

// Repair takes the error with which Open failed, or a node failed and was closed. It returns nil if
// the node should be opened again, and as it is any error but damage or a forced promotion elsewhere.
//
// It sets damaged data aside only once a majority of the voters has committed an entry without this
// node, which proves that they hold every acknowledged write and can admit its successor. It waits
// Config.PendingTimeout for that. Otherwise it changes nothing, and its error names the remedy.
func (r *Repairer) Repair(ctx context.Context, config Config, cause error) error {
	if outcast, isSupplanted := errors.AsType[*supplanted](cause); isSupplanted && ctx.Err() == nil {
		return outcast.rejoin(config)
	}
	damage, damaged := errors.AsType[*snapshots.DamageError](cause)
	if !damaged || ctx.Err() != nil {
		return cause
	}
	config, err := config.withDefaults()
	if err != nil {
		return err
	}
	f := &folder{path: config.DataDir}
	ctx, cancel := context.WithTimeout(ctx, config.PendingTimeout)
	defer cancel()
	// Once the lock is free, the failed node takes part in nothing.
	lock, err := f.awaitLock(ctx)
	if err != nil {
		return fmt.Errorf("%w. Its files are still in use (%w): start the node again", damage, err)
	}
	defer func() { _ = lock.Close() }()
	if within, err := filepath.Rel(f.file(bodiesName), damage.Path); err == nil && filepath.IsLocal(within) && time.Since(r.rebuilt) > repairWindow {
		config.Logger.Error("rebuilding the message bodies from this node's snapshot and log", "damage", damage)
		r.rebuilt = time.Now()
		return nil
	}
	config.Logger.Error("this node is damaged, and asks whether the others can replace its data", "damage", damage)
	aside, err := f.replace(ctx, config, damage)
	if err != nil {
		return fmt.Errorf("%w. The node cannot repair itself: %w", damage, err)
	}
	config.Logger.Warn("set the damaged data aside, and rejoining under a new id", "folder", aside)
	return nil
}

func (f *folder) awaitLock(ctx context.Context) (io.Closer, error) {
	for {
		if lock, err := vfs.Default.Lock(f.file(lockName)); err == nil || !pause(ctx, tick) {
			return lock, err
		}
	}
}

func (f *folder) replace(ctx context.Context, config Config, damage error) (aside string, err error) {
	if count := f.setAsideSince(time.Now().Add(-repairWindow)); count >= maxRepairs {
		return "", fmt.Errorf("it has done so %d times in a day. Check this machine's disk and memory, move the folders out of %s, and start it again",
			count, f.file(setAsideName))
	}
	name, err := config.nodeName(f.remains().Name)
	if err != nil {
		return "", err
	}
	promise, err := f.awaitVouchers(ctx, config)
	if err != nil {
		return "", err
	}
	earlier := namesakes(promise.Members, member{Name: name})
	if len(earlier) == 0 {
		return "", fmt.Errorf("the cluster at --join has no member named %s. Correct --name or --join, or use an empty data folder to join as a new node", name)
	}
	if usage, err := vfs.Default.GetDiskUsage(f.path); err == nil && int64(usage.AvailBytes) < promise.Bytes+workingRoom(config) {
		return "", fmt.Errorf("a new copy beside the damaged one needs %s, and the disk has %s free. Make room, or start it with an empty data folder",
			mebibytes(promise.Bytes+workingRoom(config)), mebibytes(int64(usage.AvailBytes)))
	}
	config.Replica, config.Join = earlier[0].Replica, slices.Clone(config.Join)
	for _, other := range promise.Members {
		config.Join = append(config.Join, other.Address)
	}
	return f.setAside(config, damage.Error())
}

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
		Identity: func() peer.Identity { return peer.Identity{Cluster: stored.Cluster, Node: "repairing"} },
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

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}

// watchFiles notices a file that is removed or cut short under the running node, which would
// otherwise go on acknowledging writes that no restart could find.
func (c *Cluster) watchFiles(ctx context.Context) {
	for !c.failOnDamage(c.checkFiles()) && pause(ctx, 4*tick) {
	}
}

func (c *Cluster) checkFiles() error {
	return errors.Join(snapshots.CheckRecord(c.folder.file(identityName)), c.log.CheckFiles(), c.snapshots.CheckFiles())
}

// failOnDamage stops the node if that is what err reports.
func (c *Cluster) failOnDamage(err error) bool {
	damage, damaged := errors.AsType[*snapshots.DamageError](err)
	if damaged {
		c.fail(damage)
	}
	return damaged
}
