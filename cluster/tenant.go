package cluster

import "raftbus/cluster/directory"

// tenant is what a copy of a namespace other than default has in place of the flags that find and form a cluster.
// Its methods also answer for default, whose tenant is nil.
type tenant struct {
	record directory.Record
	view   *clusterView
}

// id is the namespace's route on the cluster port.
func (t *tenant) id() string {
	if t == nil {
		return ""
	}
	return t.record.ID
}

// mayFound trusts only a directory that is up to date. One from the disk might be older than the namespace's first clients.
func (t *tenant) mayFound() bool {
	if t == nil {
		return true
	}
	known := t.view.latest()
	record, _ := known.Directory.FindID(t.record.ID)
	return known.current && record.State == directory.Creating && record.Founder == known.Self.ID
}

// forTenant turns the node's settings into those of its copy of a namespace.
func (c Config) forTenant(t *tenant) Config {
	known := t.view.latest()
	c.tenant, c.DataDir, c.Logger = t, folderOf(t.record).Path(c.DataDir), c.Logger.With("namespace", t.record.Name)
	c.Name, c.Replica = known.Self.Name, known.Self.Replica
	// Default has checked the node's flags and its region already.
	c.Join, c.Expect, c.ObjectionToForming, c.NewRegion = nil, 1, nil, true
	return c
}
