package commands

import (
	"fmt"
	"testing"

	"raftbus/fsm/model"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

// TestFindingAndRepairing shares one node between tests that each have entities of their own.
func TestFindingAndRepairing(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	for name, test := range map[string]func(shell, *harness.Node){
		"dropped sends": testDroppedSends,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(shellOf(t, node), node)
		})
	}
}

func testDroppedSends(s shell, _ *harness.Node) {
	s.ok("queue create once --duplicate-detection")
	equal(s, "the first send", s.ok("send once a --message-id 1"), "Sent 1 message to once.\n")
	s.expect(0, "Duplicate detection dropped 1 message.", "send once a --message-id 1")

	s.ok("topic create picky --duplicate-detection")
	s.expect(0, "The topic dropped 1 message that no subscription matched.", "send picky a")
	s.ok("subscription create picky even --sql", "n % 2 = 0")
	// Several batches, each of which takes several entries.
	file := s.lines(2_500, func(i int) string { return fmt.Sprintf(`{"messageId":"%d","properties":{"n":%d}}`, i%2_200, i) })
	equal(s, "the batches", decoded[api.Sent](s, "send picky --jsonl "+file), api.Sent{Sent: 2_500, Undelivered: model.Undelivered{Duplicates: 300, Unmatched: 1_100}})
	equal(s, "the subscription", s.counts("subscription", "picky even").Active, 1_100)
}
