//go:build upgrade

package faults

import (
	"net/http"
	"testing"

	"raftbus/test/harness"
)

// TestReleaseUpgradesDuringFaults rolls from the release to this build, back, and forward again, and
// then finalizes. A kill or a partition strikes during each of the four.
func TestReleaseUpgradesDuringFaults(t *testing.T) {
	release, later := harness.Release(t, "faults"), program(t)
	rollTo := func(name, program string) fault {
		return fault{kind: "F8", name: name, inject: func(r *run) { r.roll(program) }}
	}
	schedule := []fault{rollTo("upgrade", later), rollTo("rollback", release), rollTo("upgrade", later), {kind: "F8", name: "finalize", inject: finalizeDuringFault}}
	t.Log(expectClean(t, plan{program: release, logStore: logStores[*seedFlag%2], seed: *seedFlag, schedule: schedule, messages: 2000}))
}

func finalizeDuringFault(r *run) {
	asked := pick(r, r.nodes()...)
	finalize := func() error { return asked.call(http.MethodPost, "finalize-upgrade", nil, nil) }
	r.strikeDuring(r.nodes(), func() { _ = finalize() })
	r.mend()
	r.await("I11", "the upgrade to be finalized", finalize)
}
