package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/snapshots"
)

const (
	// A disk or a memory that keeps failing needs an operator.
	maxRepairs   = 3
	repairWindow = 24 * time.Hour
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

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
