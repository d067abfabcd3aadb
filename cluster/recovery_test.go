package cluster

import (
	"errors"
	"testing"
)

func (n *node) recoverAlone() {
	n.t.Helper()
	recovery, err := PlanRecovery(n.t.Context(), n.config.DataDir)
	must(n.t, err)
	must(n.t, errors.Join(recovery.Commit(), recovery.Close()))
}

func TestTwoRecoveriesStayApart(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	queue := nodes[0].createQueue()
	for _, n := range nodes {
		must(t, n.Barrier(t.Context()))
	}
	for _, n := range nodes {
		n.halt()
	}
	survivors, newcomer := nodes[:2], nodes[2]
	for _, n := range survivors {
		n.recoverAlone()
	}
	startAll(survivors...)
	for _, n := range survivors {
		must(t, n.send(queue, []string{n.Name()}))
	}
	expectStrangers(nodes[0], nodes[1])

	newcomer.config.DataDir = t.TempDir()
	newcomer.start()
	newcomer.awaitObstacle("separate recoveries")
	nodes[1].halt()
	awaitVoters(nodes[0], newcomer)
	expectContents(queue, []string{"n1"}, nodes[0], newcomer)
}
