package faults

import (
	"raftbus/fsm"
	"raftbus/test/faults/history"
	"raftbus/transport/api"
)

// startArchives leaves out a run that begins with the first release, which has none.
func (r *run) startArchives() {
	var status api.Status
	r.await("I11", "the status", func() (err error) {
		status, err = r.nodes()[0].status()
		return err
	})
	if status.MachineVersion >= fsm.Version2 {
		r.archives = r.load.Archives()
		r.await("I11", "the archives to be turned on", func() error { return r.archives.Start(r.serving()[0].address) })
	}
}

// collectArchives enters the archives into the history, and purges them so that the nodes can give their room back.
func (r *run) collectArchives() {
	if r.archives == nil {
		return
	}
	var archives []history.Archive
	r.await("I11", "the archives to be read", func() (err error) {
		archives, err = r.archives.Read(r.serving()[0].address)
		return err
	})
	for _, archive := range archives {
		r.history.AddArchive(archive)
		r.t.Logf("the archive of %s has %d messages, and has evicted %d; replays made %d copies",
			r.history.Entities[archive.Entity].Path, len(archive.Messages), archive.Evicted, len(archive.Copies))
	}
	r.await("I11", "the archives to be purged", func() error { return r.archives.Purge(r.serving()[0].address) })
}
