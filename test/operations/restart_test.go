package operations

import (
	"crypto/rand"
	"errors"
	"net/http"
	"syscall"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities, Flags: []string{"--drain-timeout", "2m"}})
	leader, other, ctx := c.Leader(), c.Followers()[0], harness.Context(t)
	sendTo(t, other, "kept", text("held"))
	receiver := receiverOn(t, leader, "kept")
	held := harness.ReceiveOne(t, receiver)
	// A second receiver is left with credit.
	waiting := receiverOn(t, leader, "kept")
	go func() { _, _ = waiting.ReceiveMessages(ctx, 1, nil) }()
	harness.Eventually(t, "the second receiver", func() error {
		var entity api.Entity
		if err := other.Call(ctx, http.MethodGet, "entity?path=kept", nil, &entity); err != nil || entity.Counts.Receivers == 2 {
			return err
		}
		return errors.New("it has not attached")
	})

	harness.Must(t, leader.Process().Signal(syscall.SIGTERM))
	leader.WaitStatus("/health", http.StatusServiceUnavailable)
	harness.Eventually(t, "leadership to move while the node drains", func() error {
		if status, err := leader.Status(); err != nil || status.Leader != leader.Name && status.Leader != "" {
			return err
		}
		return errors.New("it still leads")
	})
	sendTo(t, other, "kept", text("later"))
	if later := harness.ReceiveOne(t, receiverOn(t, other, "kept")); string(later.Body) != "later" || later.DeliveryCount != 1 {
		t.Fatalf("got %q on its delivery %d", later.Body, later.DeliveryCount)
	}
	harness.Must(t, receiver.CompleteMessage(ctx, held, nil))
	expect(t, leader.Process().Result(), 0)
	if bodies, _ := peek(t, other, "kept"); bodies != "later" {
		t.Fatalf("the queue holds %q", bodies)
	}

	// A client that never settles holds a node up only for --drain-timeout, and can settle elsewhere.
	leader.Flags = append(leader.Flags, "--drain-timeout", "200ms")
	leader.Restart()
	sendTo(t, other, "kept", text("stuck"))
	stuck := harness.ReceiveOne(t, receiverOn(t, leader, "kept"))
	leader.Stop()
	harness.Must(t, receiverOn(t, other, "kept").CompleteMessage(ctx, stuck, nil))
}

func TestRollingRestartsRotateTheSecret(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	l, authority, next := startLoad(t, c), c.Nodes[0].CA(), rand.Text()+rand.Text()
	for _, secrets := range []string{c.Secret + "," + next, next + "," + c.Secret, next} {
		roll(l, c.Nodes, func(node *harness.Node) { node.Env = []string{"RAFTBUS_CLUSTER_SECRET=" + secrets} })
	}
	l.finish()
	if awaitVoters(t, c.Nodes[0], 3); c.Nodes[0].CA() != authority {
		t.Fatal("the CA changed with the secret")
	}
	stale := c.Nodes[2]
	stale.Stop()
	stale.Env = nil
	stale.Start()
	stale.Process().WaitOutput("different RAFTBUS_CLUSTER_SECRET")
}

// The tests with the build tag upgrade do this and more with the real release.
func TestUpgradeWaitsForFinalize(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities, Unfinalized: true})
	l, first, last := startLoad(t, c), c.Nodes[0], c.Nodes[2]
	last.Stop()
	c.Leader()
	expect(t, first.Run("upgrade", "finalize"), 1, "n3 does not answer")
	last.Restart()
	expect(t, last.Run("status"), 0, "not finalized", "raftbus upgrade finalize")
	expect(t, last.Run("status", "--json"), 0, `"unfinalized": true`, `"machineVersion": 1`)
	c.WaitMetric("raftbus_upgrade_unfinalized", 1)

	expect(t, first.Run("upgrade", "finalize"), 0, "from 1 to 2")
	expect(t, last.Run("upgrade", "finalize"), 0, "Nothing to finalize")
	c.WaitMetric("raftbus_upgrade_unfinalized", 0)
	if status := awaitVoters(t, last, 3); status.MachineVersion != 2 || status.Unfinalized {
		t.Fatalf("%+v", status)
	}
	l.finish()
}
