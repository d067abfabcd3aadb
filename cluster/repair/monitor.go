package repair

import (
	"context"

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
	// Address is this node's.
	Address func() string
	// CheckNotCopy fails if this node is running at the recorded address too. The node then stops with that error.
	CheckNotCopy func(ctx context.Context, recorded string) error
	// SuggestAddress hears where a node was last known to be.
	SuggestAddress func(id, address string)
	// Mismatched hears each comparison in which this node's state differed from another's.
	Mismatched func()
}

// Monitor wires together what watches one running group for damage. Its parts are safe for concurrent use.
type Monitor struct {
	Exchange  *Exchange
	Elections *ElectionGuard
	Hashes    *Hashes

	env      host.Env
	scrubber *scrubber
}

// NewMonitor notes how far the disk reaches, so it must come before anything can change the log.
func NewMonitor(o MonitorOptions) (*Monitor, error) {
	m := &Monitor{env: o.Env, Hashes: newHashes(o), scrubber: &scrubber{env: o.Env, folder: o.Folder, raft: o.Group.Raft}}
	callVouch.Handle(o.Calls.Registry, guarantor{env: o.Env, folder: o.Folder, group: o.Group, scrubber: m.scrubber}.vouch)
	m.Elections = &ElectionGuard{env: o.Env, folder: o.Folder, group: o.Group, evidence: o.Folder.CopyEvidence()}
	progress, err := newProgress(o)
	m.Exchange = &Exchange{
		env: o.Env, group: o.Group, calls: o.Calls, version: o.Version, address: o.Address, checkNotCopy: o.CheckNotCopy,
		progress: progress, elections: m.Elections, hashes: m.Hashes,
	}
	callReport.Handle(o.Calls.Registry, m.Exchange.answer)
	return m, err
}

// Run starts the background work.
func (m *Monitor) Run() {
	m.env.Life.Go(m.scrubber.scrubLog, m.scrubber.scrubSnapshot, m.scrubber.watchFiles, m.Exchange.run, m.Elections.run, m.Hashes.run)
}
