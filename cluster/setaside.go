package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/cluster/logstore"
	"raftbus/snapshots"
)

const (
	setAsideName = "set-aside"
	// nextIdentityName exists from the decision to set the data aside until all of it has moved.
	nextIdentityName = "next-node.json"
	reasonName       = "reason.txt"
	setAsideLayout   = "20060102T150405Z"
)

// rejoin is what a node takes over from the identity that it set aside.
type rejoin struct {
	// Folder is the name of the earlier data within set-aside.
	Folder  string   `json:"folder"`
	Reason  string   `json:"reason"`
	Seeds   []string `json:"seeds"`
	Replica bool     `json:"replica"`
}

// SetAside moves a stopped node's data into a new folder under set-aside, and returns that folder.
// At its next Open the node has a new id and the same name. It never forms a cluster: it joins one,
// through config.Join and the members that it last knew, and as a replica if config.Replica is set now.
//
// It deletes nothing, and Open finishes what a crash interrupts. Whether it is safe is for the caller to judge.
func SetAside(config Config, reason string) (string, error) {
	f := &folder{path: config.DataDir}
	lock, err := vfs.Default.Lock(f.file(lockName))
	if err != nil {
		return "", fmt.Errorf("locking %s: %w", f.path, err)
	}
	defer func() { _ = lock.Close() }()
	return f.setAside(config, reason)
}

// remains is as much of the identity as can be read.
func (f *folder) remains() (stored identity) {
	if snapshots.ReadRecord(f.file(identityName), &stored) != nil {
		return identity{Name: f.readPeers().Name}
	}
	return stored
}

// seeds are all the addresses at which the folder's cluster has been known.
func (f *folder) seeds(config Config) []string {
	addresses, stored := append([]string(nil), config.Join...), f.remains()
	for _, other := range append(f.readPeers().Members, stored.Founders...) {
		addresses = append(addresses, other.Address)
	}
	if stored.Rejoin != nil {
		addresses = append(addresses, stored.Rejoin.Seeds...)
	}
	return distinct(addresses)
}

// setAside needs the folder's lock.
func (f *folder) setAside(config Config, reason string) (string, error) {
	stored := f.remains()
	name, err := config.nodeName(stored.Name)
	if err != nil {
		return "", err
	}
	next := identity{Node: newID(), Name: name, LogStore: cmp.Or(config.LogStore, stored.LogStore, logstore.Bolt), JoinOnly: true}
	next.Rejoin = &rejoin{
		Folder: time.Now().UTC().Format(setAsideLayout) + "-" + next.Node[:4],
		Reason: reason, Seeds: f.seeds(config), Replica: config.Replica,
	}
	if err := snapshots.WriteRecord(f.file(nextIdentityName), next.version(), next); err != nil {
		return "", err
	}
	return filepath.Join(f.path, setAsideName, next.Rejoin.Folder), f.finishSetAside()
}

// finishSetAside is safe to repeat, and does nothing unless setAside has begun.
func (f *folder) finishSetAside() error {
	var next identity
	if err := snapshots.ReadRecord(f.file(nextIdentityName), &next); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	target := filepath.Join(f.path, setAsideName, next.Rejoin.Folder)
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	err := errors.Join(os.WriteFile(filepath.Join(target, reasonName), []byte(next.Rejoin.Reason+"\n"), 0o600),
		snapshots.SyncFolder(filepath.Dir(target)), snapshots.SyncFolder(f.path))
	if err != nil {
		return err
	}
	for _, name := range []string{logName, snapshotsName, bodiesName, peersName, identityName} {
		if err := os.Rename(f.file(name), filepath.Join(target, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	// The new identity starts by emptying the log's folder, so the moves must be durable first.
	if err := errors.Join(snapshots.SyncFolder(target), snapshots.SyncFolder(f.path)); err != nil {
		return err
	}
	if err := os.Rename(f.file(nextIdentityName), f.file(identityName)); err != nil {
		return err
	}
	return snapshots.SyncFolder(f.path)
}

// setAsideSince counts the folders under set-aside that were made after a moment.
func (f *folder) setAsideSince(moment time.Time) (count int) {
	entries, _ := os.ReadDir(f.file(setAsideName)) // It exists only after a first repair.
	for _, entry := range entries {
		stamp, _, _ := strings.Cut(entry.Name(), "-")
		if made, err := time.Parse(setAsideLayout, stamp); err == nil && made.After(moment) {
			count++
		}
	}
	return count
}

// joinsAsReplica is the role that this node asks for. After a repair it is the one that it had, whatever its flags say.
func (c *Cluster) joinsAsReplica() bool {
	if earlier := c.folder.identity().Rejoin; earlier != nil {
		return earlier.Replica
	}
	return c.config.Replica
}
