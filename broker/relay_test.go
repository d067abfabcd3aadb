package broker

import (
	"testing"

	"raftbus/fsm/model"
)

func TestARelayOverManyEntitiesWaitsForTheLogOnlyAtFirstAndToRefuse(t *testing.T) {
	queues := numbered("q", 3*MaxRelaySenders)
	n := startNode(t, queues...)
	var relay Relay
	defer relay.Close()
	before := n.group.barriers.Load()
	for _, queue := range queues {
		_, err := relay.Open(n.ctx, n.Client, model.ParsePath(queue))
		n.must(err)
	}
	_, err := relay.Open(n.ctx, n.Client, model.ParsePath("missing"))
	n.expectCode(err, model.NotFound)
	if barriers := n.group.barriers.Load() - before; barriers != 2 {
		t.Errorf("%d addresses and a refusal took %d barriers", len(queues), barriers)
	}
}
