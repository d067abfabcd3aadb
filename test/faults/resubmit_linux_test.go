package faults

// startRepairs leaves out a run that has no archives either, since it begins with the first release.
func (r *run) startRepairs() {
	if r.archives != nil {
		r.edits = r.load.Repairs()
		r.await("I11", "the queue for repairs", func() error { return r.edits.Start(r.serving()[0].address) })
	}
}

// checkRepairs requires each dead letter to have been repaired exactly once, and by the editor who was told so.
func (r *run) checkRepairs() {
	if r.edits == nil {
		return
	}
	var bodies map[string][]string
	r.await("I11", "the last dead letters to be repaired", func() (err error) {
		bodies, err = r.edits.Finish(r.serving()[0].address)
		return err
	})
	if err := r.edits.Check(bodies); err != nil {
		r.history.Report("I15", "%v", err)
	}
	if len(bodies) == 0 {
		r.history.Report("I11", "no dead letter was repaired")
	}
	r.t.Logf("%d dead letters were repaired", len(bodies))
	r.await("I11", "the queue for repairs to be deleted", func() error { return r.edits.Remove(r.serving()[0].address) })
}
