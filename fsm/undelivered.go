package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

// undeliveredMark is an entity's totals just before a send places messages. Nothing else
// runs within that step, so whatever the totals have gained after it is the send's own.
type undeliveredMark struct{ duplicates, unmatched, deadLettered uint64 }

func (e *entity) markUndelivered() undeliveredMark {
	return undeliveredMark{e.totals.Count[model.DropDuplicate], e.totals.Count[model.Unmatch], e.totals.DeadLetters[model.NoSubscriptionMatched]}
}

func (e *entity) undeliveredSince(before undeliveredMark) model.Undelivered {
	now := e.markUndelivered()
	deadLettered := int(now.deadLettered - before.deadLettered)
	return model.Undelivered{
		Duplicates: int(now.duplicates - before.duplicates), Unmatched: int(now.unmatched-before.unmatched) - deadLettered, DeadLettered: deadLettered,
	}
}

// sendResult has no value if all were delivered, so that an ordinary send allocates nothing for it.
func sendResult(undelivered model.Undelivered) Result {
	if undelivered == (model.Undelivered{}) {
		return Result{}
	}
	return Result{Value: undelivered}
}

func codeUndelivered(c *codec.Coder, u *model.Undelivered) {
	for _, count := range [...]*int{&u.Duplicates, &u.Unmatched, &u.DeadLettered} {
		codec.Int(c, count)
	}
}
