package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/cluster/logstore"
	"raftbus/snapshots"
)

// What a data folder holds.
const (
	identityName  = "node.json"
	lockName      = "lock"
	logName       = "log"
	snapshotsName = "snapshots"
	bodiesName    = "bodies"
)

// identity is what a data folder knows about itself.
type identity struct {
	Node     string `json:"node"`
	Name     string `json:"name"`
	LogStore string `json:"logStore"`
	// Cluster is empty until the node forms or joins one. Until then it has never voted, and its log means nothing.
	Cluster    string  `json:"cluster"`
	Generation uint64  `json:"generation"`
	History    history `json:"history,omitzero"`
	// Founders is the first membership, kept by those in it.
	Founders []member `json:"founders,omitempty"`
	// FoundingVersion is the machine version that the founders started at. The first release left it out.
	FoundingVersion uint32 `json:"foundingVersion,omitempty"`
	// MachineVersion is the highest that the folder's data has reached. Read it with version.
	MachineVersion uint32 `json:"machineVersion,omitempty"`
	// JoinOnly marks a node that knows a cluster exists, such as one that set its data aside. It never forms another.
	JoinOnly bool `json:"joinOnly,omitempty"`
	fence
	// Rejoin is set on a node that has set its data aside.
	Rejoin *rejoin `json:"rejoin,omitempty"`
}

// version is the format of the folder's records, and the protocol that the node asks of its peers.
// Unlike the machine's own version, it is known before the log has been replayed.
func (i *identity) version() uint32 { return max(i.MachineVersion, 1) }

// history tells apart generations that have the same number. Nothing can keep two survivors from being
// recovered, or make a wiped node remember its pledge, and the terms and indexes of such twins would match.
type history struct {
	// ID is made by each recovery and forced promotion. It is empty before the first.
	ID string `json:"id"`
	// Parent is the ID of the history whose log a forced promotion carried on.
	Parent string `json:"parent,omitempty"`
}

// folder is a data folder that this process holds.
type folder struct {
	path    string
	lock    io.Closer
	current atomic.Pointer[identity]
	// saving allows one write of the identity at a time.
	saving sync.Mutex
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func openFolder(config Config) (*folder, error) {
	f := &folder{path: config.DataDir}
	// Even the lock file is a change, and a newer release's folder is left exactly as it is.
	if err := snapshots.ReadRecord(f.file(identityName), new(identity)); errors.Is(err, snapshots.ErrNewerFormat) {
		return nil, err
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder: %w", err)
	}
	var err error
	if f.lock, err = vfs.Default.Lock(f.file(lockName)); err != nil {
		if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
			return nil, fmt.Errorf("opening the data folder: %w", err)
		}
		return nil, fmt.Errorf("another process is using the data folder %s: stop it, or give this node its own --data (%w)", f.path, err)
	}
	if err := f.load(config); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	return f, nil
}

func (f *folder) load(config Config) error {
	if err := f.finishSetAside(); err != nil {
		return err
	}
	var stored identity
	err := snapshots.ReadRecord(f.file(identityName), &stored)
	fresh := errors.Is(err, os.ErrNotExist)
	if fresh {
		err = f.checkUnused()
		stored = identity{Node: newID(), LogStore: cmp.Or(config.LogStore, logstore.Bolt), JoinOnly: f.setAsideSince(time.Time{}) > 0}
	}
	if err != nil {
		return err
	}
	name, err := config.nodeName(stored.Name)
	if err != nil {
		return err
	}
	if config.LogStore != "" && config.LogStore != stored.LogStore {
		config.Logger.Warn("--log-store applies only to a new data folder", "kept", stored.LogStore)
	}
	// A restored folder has a cluster, and no name yet.
	if stored.Cluster == "" || stored.Name == "" {
		stored.Name = name
		if err := f.save(stored); err != nil {
			return err
		}
		return snapshots.SyncFolder(filepath.Join(f.path, ".."))
	}
	if name != stored.Name {
		return fmt.Errorf("%w: %s belongs to node %s, not %s: correct --name or --data", ErrConfig, f.path, stored.Name, name)
	}
	f.current.Store(&stored)
	// A crash may have left this identity unsynced, and the one before it would discard the log.
	return snapshots.SyncFolder(f.path)
}

// checkUnused refuses to start afresh over what may be a node's data, or someone else's files.
func (f *folder) checkUnused() error {
	for _, name := range []string{logName, snapshotsName, bodiesName} {
		if _, err := os.Lstat(f.file(name)); err == nil {
			return &snapshots.DamageError{Path: f.file(identityName), Cause: fmt.Errorf("it is missing, yet %s exists", f.file(name))}
		}
	}
	return nil
}

func (f *folder) file(name string) string { return filepath.Join(f.path, name) }

func (f *folder) identity() *identity { return f.current.Load() }

// save replaces the identity, apart from a version that raiseVersion has stored since the caller read it.
func (f *folder) save(next identity) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	if own := f.identity(); own != nil && own.Node == next.Node {
		next.MachineVersion = max(next.MachineVersion, own.MachineVersion)
	}
	return f.write(next)
}

// raiseVersion closes the folder to releases that do not support a machine version. It costs nothing if that is done already.
func (f *folder) raiseVersion(version uint32) error {
	if version <= f.identity().version() {
		return nil
	}
	f.saving.Lock()
	defer f.saving.Unlock()
	next := *f.identity()
	next.MachineVersion = version
	return f.write(next)
}

func (f *folder) write(next identity) error {
	if err := snapshots.WriteRecord(f.file(identityName), next.version(), next); err != nil {
		return err
	}
	f.current.Store(&next)
	return nil
}

// openStorage verifies the log and loads the newest snapshot. The entries after it are applied once a leader confirms them.
func (c *Cluster) openStorage() (err error) {
	own := c.folder.identity()
	options := snapshots.Options{Logger: c.logger, OnFailure: c.fail, MemoryBytes: int(c.config.MemoryLimit.Shares().Bodies)}
	if c.snapshots, err = snapshots.OpenStore(c.folder.file(snapshotsName), options); err != nil {
		return err
	}
	c.log, err = logstore.Open(c.folder.file(logName), logstore.Options{
		Kind: own.LogStore, Owner: own.Node, Create: own.Cluster == "",
		Logger: c.throttle.library("raft-wal"), Synced: c.metrics.observeSync,
	})
	if err != nil {
		return err
	}
	c.bodies = snapshots.NewBodies(c.folder.file(bodiesName), options)
	return c.loadSnapshot()
}
