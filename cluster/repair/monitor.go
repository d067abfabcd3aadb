package repair

import (
	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
)

// MonitorOptions are what a Monitor is made from. All are required.
type MonitorOptions struct {
	Env    host.Env
	Folder *datadir.Folder
	Group  *group.Group
	Calls  *control.Client
	// Version is the build's.
	Version string
	// SuggestAddress hears where a node was last known to be.
	SuggestAddress func(id, address string)
	// Mismatched hears each comparison in which this node's state differed from another's.
	Mismatched func()
}

// Monitor wires together what watches one running group for damage. Its parts are safe for concurrent use.
type Monitor struct {
	Progress *Progress
	Hashes   *Hashes

	env      host.Env
	scrubber *scrubber
}

// NewMonitor notes how far the disk reaches, so it must come before anything can change the log.
func NewMonitor(o MonitorOptions) (*Monitor, error) {
	m := &Monitor{env: o.Env, Hashes: newHashes(o), scrubber: &scrubber{env: o.Env, folder: o.Folder, raft: o.Group.Raft}}
	callVouch.Handle(o.Calls.Registry, guarantor{env: o.Env, folder: o.Folder, group: o.Group, scrubber: m.scrubber}.vouch)
	var err error
	m.Progress, err = newProgress(o, m.Hashes)
	return m, err
}

// Run starts the background work.
func (m *Monitor) Run() {
	m.env.Life.Go(m.scrubber.scrubLog, m.scrubber.scrubSnapshot, m.scrubber.watchFiles, m.Progress.run, m.Hashes.run)
}
