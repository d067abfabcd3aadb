package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/logstore"
	"raftbus/cluster/raftnet"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/snapshots"
)

var (
	// ErrUnavailable means that a command's outcome is unknown, or that a read cannot be made now. Try again.
	ErrUnavailable = errors.New("the cluster is unavailable: a majority of its nodes may be down or unreachable")
	// ErrNoBlob reports a message body that has been freed.
	ErrNoBlob = snapshots.ErrNoBlob

	errClosed = errors.New("the node has stopped")
)

// Cluster is this node's part in the cluster. It is safe for concurrent use.
type Cluster struct {
	config   Config
	logger   *slog.Logger
	throttle *throttle
	metrics  *metrics

	folder    *folder
	log       *logstore.Store
	snapshots *snapshots.Store
	bodies    *snapshots.Bodies

	port      *port
	transport *raftnet.Transport
	// raft is nil until the node belongs to a cluster.
	raft atomic.Pointer[raft.Raft]
	// office is set while this node leads.
	office atomic.Pointer[office]
	// admitting allows one change of membership at a time.
	admitting sync.Mutex
	// dismiss is the function given to OnRemoval.
	dismiss atomic.Pointer[func(context.Context)]

	state   sync.RWMutex
	machine *fsm.Machine
	applied atomic.Uint64
	// machineVersion is the machine's, for those who cannot take the lock.
	machineVersion atomic.Uint32
	clock          clock
	// snapshotWanted asks for a snapshot although the log is short.
	snapshotWanted atomic.Bool

	stream atomic.Pointer[Stream]
	// unsent wakes whoever carries the stream to the leader.
	unsent signal
	// announcing keeps callbacks in order. No method that a callback may use takes it.
	announcing sync.Mutex
	observers  []Observer
	barriers   barriers
	standing   standing
	workload   workload
	regions    regions
	notebook   notebook
	comparison comparison
	disk       disk
	budgets    *budgetKeeper
	// questions holds the functions given to Answer, by name.
	questions sync.Map

	running   context.Context
	stop      context.CancelFunc
	tasks     sync.WaitGroup
	failure   atomic.Pointer[error]
	failed    chan struct{}
	closeOnce sync.Once
	closeErr  error
}

// Open starts the node, and returns without waiting for peers or a leader.
func Open(config Config) (*Cluster, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config, logger: config.Logger, unsent: newSignal(), failed: make(chan struct{})}
	c.comparison.frozen, c.comparison.theirs = make(chan *fsm.Snapshot, 1), map[string]notes{}
	c.regions.superseded, c.regions.hold.progress = newSignal(), newSignal()
	c.regions.hold.maxLag.Store(int64(NoMaxLag))
	c.throttle = newThrottle(c.logger)
	c.budgets = newBudgetKeeper(c)
	c.metrics = newMetrics(c)
	c.running, c.stop = context.WithCancel(context.Background())
	c.stream.Store(newStream(c))
	if err := c.start(); err != nil {
		_ = c.Close()
		return nil, err
	}
	go func() {
		select {
		case <-c.failed:
			_ = c.Close()
		case <-c.running.Done():
		}
	}()
	return c, nil
}

func (c *Cluster) start() (err error) {
	if c.folder, err = openFolder(c.config); err != nil {
		return err
	}
	if err := c.openStorage(); err != nil {
		return err
	}
	if err := c.openNotebook(); err != nil {
		return err
	}
	c.transport = c.newTransport()
	if c.port, err = c.openPort(); err != nil {
		return err
	}
	if err := c.port.start(c); err != nil {
		return err
	}
	if c.ID() != "" {
		err = c.startRaft()
	} else if c.port.network == nil && !c.folder.identity().JoinOnly {
		err = c.form(c.running)
	}
	if err != nil {
		return err
	}
	if count := len(c.members()); count > 1 && c.port.network == nil {
		return fmt.Errorf("%w: %s belongs to a cluster of %d nodes: set RAFTBUS_CLUSTER_SECRET", ErrConfig, c.config.DataDir, count)
	}
	if err := c.metrics.register(c.config.Registerer); err != nil {
		return err
	}
	for _, task := range []func(context.Context){c.keepMembership, c.watchProgress, c.tendLog, c.reclaimBodies, c.scrubLog, c.scrubSnapshot} {
		c.tasks.Go(func() { task(c.running) })
	}
	for _, watch := range []func(context.Context){c.watchFiles, c.watchDisk, c.budgets.run, c.keepNotes, c.hashStates} {
		c.tasks.Go(func() { watch(c.running) })
	}
	for _, task := range c.regionTasks() {
		c.tasks.Go(func() { task(c.running) })
	}
	return nil
}

// fail is the one way out for every condition that the node cannot outlive. It never blocks.
func (c *Cluster) fail(err error) {
	if c.running.Err() == nil && c.failure.CompareAndSwap(nil, &err) {
		c.logger.Error("the node must stop", "error", err)
		close(c.failed)
	}
}

// Failed is closed when the node has had to stop. Err then says why.
func (c *Cluster) Failed() <-chan struct{} { return c.failed }

// Err is the fatal error, or nil.
func (c *Cluster) Err() error {
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Close stops the node. Pending commands fail with ErrUnavailable. A callback must not call it.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		c.stop()
		released := make(chan error, 1)
		go func() { released <- c.release() }()
		// A hung disk must not keep the process from ending.
		patience := time.Minute
		if c.Err() != nil {
			patience = 5 * time.Second
		}
		select {
		case c.closeErr = <-released:
		case <-time.After(patience):
			c.closeErr = fmt.Errorf("the files in %s did not close within %s", c.config.DataDir, patience)
		}
	})
	return c.closeErr
}

// release undoes as much as start has done.
func (c *Cluster) release() error {
	c.metrics.unregister(c.config.Registerer)
	var problems []error
	if c.port != nil {
		problems = append(problems, c.port.close(), c.transport.Close())
	}
	c.endStream(c.Stream(), "the node is stopping")
	c.tasks.Wait()
	if consensus := c.raft.Load(); consensus != nil {
		problems = append(problems, consensus.Shutdown().Error())
	}
	if c.port != nil && c.port.network != nil {
		c.port.network.Wait()
	}
	if c.bodies != nil {
		problems = append(problems, c.bodies.Close())
	}
	if c.log != nil {
		problems = append(problems, c.log.Close())
	}
	if c.folder != nil {
		problems = append(problems, c.folder.lock.Close())
	}
	return errors.Join(problems...)
}

// ID is the cluster's id, empty until this node has formed or joined one.
func (c *Cluster) ID() string { return c.folder.identity().Cluster }

// Name is this node's name.
func (c *Cluster) Name() string { return c.folder.identity().Name }

// NodeID is made with the data folder, so an empty disk is a new member.
func (c *Cluster) NodeID() string { return c.folder.identity().Node }

// Generation rises when a cluster is taken over by force. Nodes of different generations never replicate.
func (c *Cluster) Generation() uint64 { return c.folder.identity().Generation }

// Address is where other nodes reach this one.
func (c *Cluster) Address() string { return c.port.address }

// View runs read on the local state, under a read lock. It must only query, and must not call View again.
func (c *Cluster) View(read func(*fsm.Machine)) {
	c.state.RLock()
	defer c.state.RUnlock()
	read(c.machine)
}

// MachineVersion is the one in force, as of the last entry that this node has applied.
func (c *Cluster) MachineVersion() uint32 { return max(c.machineVersion.Load(), fsm.Version1) }

// Now is the log's time, carried forward by the monotonic clock.
func (c *Cluster) Now() message.Time { return c.clock.now() }

// silenceLimit is how long the leader waits for a node's ping before it suspends that node's credit.
func (c *Cluster) silenceLimit() time.Duration { return max(time.Second, 3*c.config.ElectionTimeout) }

// leaseLimit is how long a silent node keeps its lease, and how long any request between nodes may stand still.
func (c *Cluster) leaseLimit() time.Duration { return max(3*time.Second, 10*c.config.ElectionTimeout) }
