package history

import (
	"fmt"
	"slices"
)

// Archive is what an entity's archive held once the entity had been drained.
type Archive struct {
	Entity int
	// Settler is the name of the clients' key, and Evicted counts what the archive has dropped for memory or disk.
	Settler  string
	Evicted  int
	Messages []Archived
	// Copies are the ids of the messages in the queue that it was replayed to. No two replays selected the same message.
	Copies []int `json:",omitzero"`
	// Selected is what the finished replays were to copy, and Reported what they said that they had.
	// Unfinished is what the last replay was to copy, if it was cut short.
	Selected, Reported, Unfinished int
}

// Archived is one message in an Archive.
type Archived struct {
	Message     int
	Sequence    int64
	Outcome, By string
	Count       uint32
	Dead        bool `json:",omitzero"`
	Changed     bool `json:",omitzero"`
}

// AddArchive records an archive that was on before the entity's first message.
func (h *History) AddArchive(archive Archive) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.archives = append(h.archives, archive)
}

func (c *checker) checkArchive(a *Archive) {
	entity, found := &c.Entities[a.Entity], map[int]bool{}
	for _, archived := range a.Messages {
		if problem := c.judgeArchived(a, &archived, found[archived.Message]); problem != "" {
			c.fail("I13", "message %d (sequence %d in the archive of %s) %s", archived.Message, archived.Sequence, entity.Path, problem)
		}
		found[archived.Message] = true
	}
	var missing []int
	for _, m := range c.messages {
		// Even what receive-and-delete has lost on its way to a client must be there.
		left := m.Entities&(1<<a.Entity) != 0 && m.Send.acknowledged() || len(c.copies[copyKey{m.ID, a.Entity}]) > 0
		if left && !found[m.ID] {
			missing = append(missing, m.ID)
		}
	}
	if len(missing) > a.Evicted {
		c.fail("I13", "the archive of %s lacks %d messages, such as %d, and has evicted only %d", entity.Path, len(missing), missing[0], a.Evicted)
	}

	copied := map[int]bool{}
	for _, id := range a.Copies {
		if copied[id] || !found[id] && !slices.Contains(missing, id) {
			c.fail("I13", "message %d of %s was replayed twice, or was never archived", id, entity.Path)
		}
		copied[id] = true
	}
	if len(a.Copies) < a.Reported || len(a.Copies) > a.Reported+a.Unfinished || a.Reported < a.Selected-a.Evicted {
		c.fail("I13", "the replays of %s selected %d messages, reported %d and made %d copies", entity.Path, a.Selected, a.Reported, len(a.Copies))
	}
}

// judgeArchived says what is wrong with an archived message, if anything.
func (c *checker) judgeArchived(a *Archive, archived *Archived, again bool) (problem string) {
	deletes, outcome := c.Entities[a.Entity].Deletes, "completed"
	if deletes {
		outcome = "receivedAndDeleted"
	}
	deliveries := c.copies[copyKey{archived.Message, a.Entity}]
	switch {
	case archived.Message < 1 || archived.Message > len(c.messages) || c.messages[archived.Message-1].Entities&(1<<a.Entity) == 0:
		return "was never sent there"
	case again:
		return "is there twice"
	case archived.Changed:
		return "has changed bytes"
	case archived.Outcome != outcome || archived.By != a.Settler:
		return fmt.Sprintf("is said to be %q by %q", archived.Outcome, archived.By)
	case !deletes && !slices.ContainsFunc(deliveries, func(d *Delivery) bool { return c.may(d, Complete) }):
		return "was never completed"
	}
	for _, d := range deliveries {
		// A dead-letter queue counts no deliveries.
		count := d.Count
		if !d.Dead {
			count++
		}
		if c.did(d, Complete) && (d.Sequence != archived.Sequence || d.Dead != archived.Dead || count != archived.Count) {
			return fmt.Sprintf("is %+v, and was completed as %+v", *archived, *d)
		}
	}
	return ""
}
