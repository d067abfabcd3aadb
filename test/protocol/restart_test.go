package protocol

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// expectCloseWithNoDetach reads to the end of a connection whose client would not recover from a detach.
func expectCloseWithNoDetach(peer *amqptest.Peer) {
	peer.T.Helper()
	frame := peer.Read()
	for ; frame.Performative != wire.Close; frame = peer.Read() {
		if frame.Performative == wire.Detach {
			peer.T.Fatalf("a link was detached: %s", amqptest.ErrorText(frame.Fields[2]))
		}
	}
	peer.ExpectError(frame.Fields[0], "amqp:connection:forced")
}

func jmsConsumer(t *testing.T, cluster *harness.Cluster, node *harness.Node) *amqptest.Peer {
	peer := signInAs(t, cluster, node, "QpidJMS")
	peer.AttachReceiver(0, "q")
	peer.AttachSender(1, target("q"))
	return peer
}

func TestAStoppingNodeEndsEachClientInTheWayThatItRecoversFrom(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: plainAndSessions, Flags: []string{"--drain-timeout", "100ms"}})
	node := cluster.Nodes[0]
	sessions, plain, idle := dialDotnet(t, cluster, node), dialDotnet(t, cluster, node), dialDotnet(t, cluster, node)
	for _, queue := range []string{"sessions", "q", "q"} {
		idle.sender(queue).send(nil, inSession("s", "held")).expect(wire.Accepted)
	}
	session, holder, jms := sessions.sessionReceiver("sessions", "s"), plain.receiver("q"), jmsConsumer(t, cluster, node)
	session.receive()
	session.credit(1)
	holder.receive()
	jms.Credit(0, 0, 1, false)
	jms.Expect(wire.Transfer)
	idle.receiver("q").credit(1)
	java := signInAs(t, cluster, node, "azure-messaging-servicebus")
	java.AttachReceiver(0, "q")
	node.Stop()
	if reason := java.Expect(wire.Detach).Fields[2]; !reason.IsNull() {
		t.Errorf("Java's receiver was detached with %s", amqptest.ErrorText(reason))
	}
	for _, peer := range []*amqptest.Peer{sessions.Peer, jms, idle.Peer, java} {
		expectCloseWithNoDetach(peer)
	}
	holder.ExpectError(holder.next(wire.Detach).Fields[2], "amqp:link:detach-forced")
}

func TestAStoppingNodeKeepsNobodyWaitingForASlowClient(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("q"), Flags: []string{"--drain-timeout", "5m"}})
	node := cluster.Nodes[0]
	d := dialDotnet(t, cluster, node)
	d.sender("q").send(nil, data("a")).expect(wire.Accepted)
	slow := d.receiver("q")
	held, idle := slow.receive(), jmsConsumer(t, cluster, node)
	harness.Must(t, node.Process().Signal(syscall.SIGTERM))
	expectCloseWithNoDetach(idle)
	slow.settle(nil, held, accepted).expect(wire.Accepted)
	expectCloseWithNoDetach(slow.Peer)
}

func TestANodeThatWasFrozenEndsEachClientInTheWayThatItRecoversFrom(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Entities: plainAndSessions})
	followers := cluster.Followers()
	frozen := followers[0]
	d, shared, jms := dialDotnet(t, cluster, frozen), dialDotnet(t, cluster, frozen), jmsConsumer(t, cluster, frozen)
	alone, plain := d.sessionReceiver("sessions", "alone"), d.receiver("q")
	// With transactions across entities, the SDK puts every link in the coordinator's session.
	shared.coordinator().tryReceiver("sessions", sessionFilter("shared")).attached().credit(1)
	alone.credit(1)

	frozen.Pause()
	other := dialDotnet(t, cluster, followers[1])
	harness.Eventually(t, "the frozen node's sessions to be free", func() error {
		if link := other.begin().tryReceiver("sessions", sessionFilter("shared")); link.refusal != "" {
			return errors.New(link.refusal)
		}
		return nil
	})
	frozen.Resume()

	d.ExpectError(alone.dotnetSession.next(wire.End).Fields[0], "amqp:link:detach-forced")
	d.ExpectError(plain.next(wire.Detach).Fields[2], "amqp:link:detach-forced")
	// This frame crosses the end.
	alone.credit(1)
	d.Send(alone.channel, wire.End)
	d.sessionReceiver("sessions", "alone")
	if slices.ContainsFunc(d.kept, func(f amqptest.Frame) bool { return f.Channel == alone.channel }) {
		t.Error("the ended session had a detach, or a second end")
	}
	expectCloseWithNoDetach(shared.Peer)
	expectCloseWithNoDetach(jms)
}
