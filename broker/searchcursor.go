package broker

import (
	"cmp"
	"fmt"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// searchCursor is where a search goes on. It holds all that the search remembers, so any node can take the next page.
type searchCursor struct {
	queue fsm.QueueID
	// next and through bound the sequence numbers left in that queue. through is zero until the search has entered it.
	next, through int64
	// left is about how many messages lie between them.
	left int64
}

const cursorFormat = "%d.%d.%d.%d.%d"

func (c searchCursor) String() string {
	return fmt.Sprintf(cursorFormat, c.queue.Entity, c.queue.Sub, c.next, c.through, c.left)
}

func parseSearchCursor(text string) (c searchCursor, _ error) {
	_, err := fmt.Sscanf(text, cursorFormat, &c.queue.Entity, &c.queue.Sub, &c.next, &c.through, &c.left)
	if err != nil || c.String() != text || min(c.next, c.through, c.left) < 0 {
		return c, model.Errorf(model.InvalidArgument, "The cursor %.100q is not one that a search returned.", text)
	}
	return c, nil
}

// compareQueues is the order of a search. An entity that is made meanwhile comes last, and
// a message moves to later sub-queues as it is dead-lettered or archived, so the search still meets it.
func compareQueues(a, b fsm.QueueID) int {
	return cmp.Or(cmp.Compare(a.Entity, b.Entity), cmp.Compare(a.Sub, b.Sub))
}
