package protocol

import (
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
	return openWithKey(t, node, harness.KeyName, cluster.Key, containerID)
}

func openWithKey(t *testing.T, node *harness.Node, keyName, key, containerID string) (peer *amqptest.Peer, offered string) {
	t.Helper()
	peer = amqptest.Dial(t, node.Addr)
	peer.SASL("PLAIN", []byte("\x00"+keyName+"\x00"+key))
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
	first := openAsSole(t, cluster, own, "billing")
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

	// To the others a frozen node is dead. When it wakes, its clients hear what they have lost.
	own.Pause()
	harness.Eventually(t, "the queue to go", func() error { return checkGone(ctx, session, replies.Address()) })
	openAsSole(t, cluster, other, "billing")
	own.Resume()
	first.ExpectClose("amqp:connection:forced", "lost its client id")
	_, err = replies.Receive(ctx, nil)
	expectCondition(t, err, amqp.ErrCondDetachForced, "lost touch")
}

func TestOnlyAClientWithARightKeepsAContainerID(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, "")
	// A guest gets no promise, and so cannot lock anyone out.
	amqptest.Dial(t, node.Addr).Open(nil, nil, nil, nil, nil, nil, nil, symbol(soleConnection))
	openAsSole(t, cluster, node, "amqptest")
	tooLong, _ := openAs(t, cluster, node, strings.Repeat("x", 600))
	tooLong.ExpectClose("amqp:invalid-field", "at most 512 bytes")

	first, _ := openWithKey(t, node, "user", newKey(node, "user", "Send"), "billing")
	second, _ := openAs(t, cluster, node, "billing")
	second.ExpectClose("amqp:invalid-field", "in use")
	node.Run("key", "regenerate", "user", "--yes")
	openAsSole(t, cluster, node, "billing")
	first.ExpectClose("amqp:unauthorized-access", "no longer valid")
}
