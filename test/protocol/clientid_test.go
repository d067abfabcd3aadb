package protocol

import (
	"errors"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const soleConnection = "sole-connection-for-container"

// openAs asks to be the sole connection of a container, and returns the bytes of the capabilities that are offered.
func openAs(t *testing.T, cluster *harness.Cluster, node *harness.Node, containerID string) (peer *amqptest.Peer, offered string) {
	t.Helper()
	peer = amqptest.Dial(t, node.Addr)
	peer.SASL("PLAIN", []byte("\x00"+harness.KeyName+"\x00"+cluster.Key))
	peer.Header(amqptest.HeaderAMQP)
	peer.Send(0, wire.Open, containerID, nil, nil, nil, nil, nil, nil, nil, symbol(soleConnection))
	return peer, string(peer.Expect(wire.Open).Fields[7].Bytes())
}

func openAsSole(t *testing.T, cluster *harness.Cluster, node *harness.Node, containerID string) *amqptest.Peer {
	t.Helper()
	peer, offered := openAs(t, cluster, node, containerID)
	if !strings.Contains(offered, soleConnection) {
		t.Fatalf("the container id was refused: %s", amqptest.ErrorText(peer.Expect(wire.Close).Fields[0]))
	}
	peer.Begin(10)
	return peer
}

func TestWhatAClientUsesOutlivesTheLeaderAndEndsWithItsNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 3})
	ctx, own, other := harness.Context(t), cluster.Followers()[0], cluster.Followers()[1]
	openAsSole(t, cluster, own, "billing")
	replies, err := own.Session().NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true})
	harness.Must(t, err)

	leader := cluster.Leader()
	leader.Kill()
	session := other.Session()
	send(t, session, replies.Address(), text("after"))
	expectText(t, replies, "after")
	second, _ := openAs(t, cluster, other, "billing")
	second.ExpectClose("amqp:invalid-field", "'billing' is in use")
	leader.Restart()

	own.Kill()
	harness.Eventually(t, "the queue to go", func() error { return checkGone(ctx, session, replies.Address()) })
	openAsSole(t, cluster, other, "billing")
}

func TestOnlyASilentConnectionLosesItsContainerID(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, "")
	// A guest gets no promise, and so cannot lock anyone out.
	amqptest.Dial(t, node.Addr).Open(nil, nil, nil, nil, nil, nil, nil, symbol(soleConnection))
	talking, silent := openAsSole(t, cluster, node, "amqptest"), openAsSole(t, cluster, node, "silent")
	tooLong, _ := openAs(t, cluster, node, strings.Repeat("x", 600))
	tooLong.ExpectClose("amqp:invalid-field", "at most 512 bytes")

	second, _ := openAs(t, cluster, node, "amqptest")
	second.ExpectClose("amqp:invalid-field", "in use")
	harness.Eventually(t, "the silent connection to give way", func() error {
		talking.Sync()
		if _, offered := openAs(t, cluster, node, "silent"); !strings.Contains(offered, soleConnection) {
			return errors.New("the id is in use")
		}
		return nil
	})
	silent.ExpectClose("amqp:connection:forced", "another has asked for its client id")
	talking.Sync()
}
