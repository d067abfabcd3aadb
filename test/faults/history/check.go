package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

const (
	// shownPerInvariant keeps one fault that breaks thousands of messages from hiding the others.
	shownPerInvariant = 5
	// clockSlack, in milliseconds, covers rounding and the drift of the wall clock from the monotonic one.
	clockSlack = 50
)

// copyKey names a message in one entity.
type copyKey struct{ message, entity int }

type checker struct {
	*History
	// copies holds each copy's deliveries.
	copies map[copyKey][]*Delivery
	// appeared marks the groups of which some message was delivered.
	appeared   map[int]bool
	violations []Violation
	counts     map[string]int
}

// Check returns the first few violations of each invariant, and how many more there are.
func (h *History) Check() []Violation {
	c := &checker{History: h, copies: map[copyKey][]*Delivery{}, appeared: map[int]bool{}, counts: map[string]int{}}
	for _, violation := range h.reported {
		c.fail(violation.Invariant, "%s", violation.Text)
	}
	for _, d := range h.deliveries {
		c.checkArrival(d)
	}
	c.checkCopies()
	for entity := range h.Entities {
		c.checkOrder(entity)
	}
	c.checkHolds()
	for i := range h.archives {
		c.checkArchive(&h.archives[i])
	}
	for _, invariant := range slices.Sorted(maps.Keys(c.counts)) {
		if more := c.counts[invariant] - shownPerInvariant; more > 0 {
			c.violations = append(c.violations, Violation{invariant, fmt.Sprintf("and %d more", more)})
		}
	}
	return c.violations
}

func (c *checker) fail(invariant, format string, values ...any) {
	if c.counts[invariant]++; c.counts[invariant] <= shownPerInvariant {
		c.violations = append(c.violations, Violation{invariant, fmt.Sprintf(format, values...)})
	}
}

func (c *checker) message(d *Delivery) *Message { return c.messages[d.Message-1] }

func (c *checker) name(d *Delivery) string {
	return fmt.Sprintf("message %d (sequence %d in %s, received at %s)", d.Message, d.Sequence, c.Entities[d.Entity].Path, d.Received)
}

// checkArrival judges one delivery by itself, and files it.
func (c *checker) checkArrival(d *Delivery) {
	if d.Foreign {
		c.fail("I14", "%s was sent to another namespace", c.name(d))
	}
	if d.Message < 1 || d.Message > len(c.messages) || c.message(d).Entities&(1<<d.Entity) == 0 {
		c.fail("I2", "%s was never sent there", c.name(d))
		return
	}
	m, key := c.message(d), copyKey{d.Message, d.Entity}
	c.copies[key], c.appeared[m.Group] = append(c.copies[key], d), true
	latest := c.Latest(d.Received) + clockSlack
	switch {
	case d.Changed:
		c.fail("I2", "%s has changed bytes", c.name(d))
	case !m.Send.possible():
		c.fail("I2", "%s was refused or rolled back", c.name(d))
	case m.Cancel.acknowledged() && c.Latest(m.Cancel.End)+clockSlack < m.Due:
		c.fail("I1", "%s was cancelled before it was due", c.name(d))
	case m.Due > latest || (m.Due != 0 && m.Due > d.LockedUntil-c.LockDuration.Milliseconds()):
		c.fail("I8", "%s came before its time, %d", c.name(d), m.Due)
	case d.EnqueuedAt > latest:
		c.fail("I8", "%s was enqueued %d ms in the future", c.name(d), d.EnqueuedAt-latest)
	}
}

// settlement is a delivery's settlement, with the outcome that its transaction's messages reveal.
func (c *checker) settlement(d *Delivery) Request {
	request := d.Settle
	if d.Transaction != 0 && request.Outcome == Unknown {
		if c.appeared[d.Transaction] {
			request.Outcome = Acknowledged
		} else if c.Drained {
			request.Outcome = Refused
		}
	}
	return request
}

func (c *checker) may(d *Delivery, action Action) bool {
	return d.Action == action && c.settlement(d).possible()
}

func (c *checker) did(d *Delivery, action Action) bool {
	return d.Action == action && c.settlement(d).acknowledged()
}

// checkCopies follows every message into each entity that should have it.
func (c *checker) checkCopies() {
	missing := make([]int, len(c.Entities))
	for _, m := range c.messages {
		for index, entity := range c.Entities {
			if m.Entities&(1<<index) == 0 {
				continue
			}
			deliveries := c.copies[copyKey{m.ID, index}]
			c.checkLocks(deliveries)
			switch consumed := slices.ContainsFunc(deliveries, func(d *Delivery) bool { return c.may(d, Complete) }); {
			case consumed || !c.Drained || (m.Cancel.possible() && len(deliveries) == 0):
			case entity.Deletes && m.Send.acknowledged():
				missing[index]++
			case len(deliveries) > 0:
				c.fail("I1", "%s vanished without being completed", c.name(deliveries[0]))
			case m.Send.acknowledged():
				c.fail("I1", "message %d, acknowledged at %s, never reached %s", m.ID, m.Send.End, entity.Path)
			case c.appeared[m.Group] && !entity.Deletes:
				c.fail("I7", "message %d never reached %s, though other parts of its send (group %d) arrived", m.ID, entity.Path, m.Group)
			}
		}
	}
	for index, entity := range c.Entities {
		if missing[index] > entity.InFlight {
			c.fail("I1", "%s lost %d messages, and only %d can have been in flight", entity.Path, missing[index], entity.InFlight)
		}
	}
}

// checkLocks holds all deliveries of one copy against each other.
func (c *checker) checkLocks(deliveries []*Delivery) {
	for i, a := range deliveries {
		entity := &c.Entities[a.Entity]
		if a.Dead && !c.message(a).Expires && a.Count < entity.MaxDeliveries &&
			!slices.ContainsFunc(deliveries, func(d *Delivery) bool { return c.may(d, DeadLetter) }) {
			c.fail("I7", "%s was dead-lettered for no reason", c.name(a))
		}
		if a.Fetched && !slices.ContainsFunc(deliveries, func(d *Delivery) bool { return c.may(d, Defer) && d.Settle.Start <= a.Received }) {
			c.fail("I4", "%s was fetched by its number, though nobody had deferred it", c.name(a))
		}
		if a.RenewedUntil != 0 && a.RenewedUntil < a.LockedUntil {
			c.fail("I8", "a renewal shortened the lock of %s by %d ms", c.name(a), a.LockedUntil-a.RenewedUntil)
		}
		for _, b := range deliveries[i+1:] {
			first, second := a, b
			if c.compareLocks(a, b) > 0 {
				first, second = b, a
			}
			invariant, problem := c.conflict(first, second)
			if invariant != "" && c.compareLocks(a, b) == 0 {
				// The stamps do not tell which came first, so either order will do.
				invariant, problem = c.conflict(second, first)
			}
			if invariant != "" {
				c.fail(invariant, "%s %s: %s", c.name(first), problem, c.name(second))
			}
		}
	}
}

// compareLocks orders deliveries as the broker granted them, which need not be as they arrived.
func (c *checker) compareLocks(a, b *Delivery) int {
	switch {
	case a.Dead != b.Dead && a.Dead:
		return 1
	case a.Dead != b.Dead:
		return -1
	case a.Hold != 0 && b.Hold != 0:
		return cmp.Compare(c.holds[a.Hold-1].LockedUntil, c.holds[b.Hold-1].LockedUntil)
	}
	return cmp.Compare(a.LockedUntil, b.LockedUntil)
}

// voidedBetween reports whether a forced promotion ended the first lock. The old primary may hand over
// a lock of before the promotion long after it, when the secondary's word that it has stored the grant is delayed.
func (c *checker) voidedBetween(first, second *Delivery) bool {
	granted := first.LockedUntil - c.LockDuration.Milliseconds()
	return slices.ContainsFunc(c.voidings, func(v Request) bool {
		return (first.Received <= v.End || granted <= c.Origin.Add(v.Start).UnixMilli()) && v.Start <= second.Received
	})
}

// conflict says why one delivery cannot have followed another, if it cannot.
func (c *checker) conflict(first, second *Delivery) (invariant, problem string) {
	released := (c.may(first, Abandon) || c.may(first, DeadLetter) || c.may(first, Defer)) && first.Settle.Start <= second.Received
	expired := max(first.LockedUntil, first.RenewedUntil) <= second.LockedUntil-c.LockDuration.Milliseconds() || c.voidedBetween(first, second)
	switch {
	case first.Sequence != second.Sequence && c.Entities[first.Entity].Deduplicates:
		return "I6", "has a second copy"
	case first.Sequence != second.Sequence:
		return "I2", "was sent once and has a second copy"
	case c.did(first, Complete) && first.Transaction != 0:
		return "I7", "was completed by a transaction, and then delivered"
	case c.did(first, Complete):
		return "I3", "was completed, and then delivered"
	case c.did(first, DeadLetter) && !second.Dead:
		return "I7", "was dead-lettered, and then delivered"
	case (c.did(first, Defer) || first.Fetched) && !second.Fetched && !second.Dead:
		return "I4", "was deferred, and then delivered to a receiver that had not asked for it"
	case !released && !expired && first.Hold == second.Hold:
		return "I4", "was still locked when it was delivered again"
	case second.Count < first.Count || (second.Count == first.Count && (c.did(first, Abandon) || c.did(first, Defer))):
		return "I8", fmt.Sprintf("had the delivery count %d, and then %d", first.Count, second.Count)
	}
	return "", ""
}

// checkOrder reads an entity in the order of its sequence numbers.
func (c *checker) checkOrder(entity int) {
	var order []*Delivery
	for _, m := range c.messages {
		if m.Entities&(1<<entity) != 0 {
			if deliveries := c.copies[copyKey{m.ID, entity}]; len(deliveries) > 0 {
				order = append(order, deliveries[0])
			}
		}
	}
	slices.SortStableFunc(order, func(a, b *Delivery) int { return cmp.Compare(a.Sequence, b.Sequence) })
	var lastSent *Delivery
	sessions := map[string][]*Delivery{}
	for i, d := range order {
		m := c.message(d)
		if i > 0 && order[i-1].Sequence == d.Sequence {
			c.fail("I5", "%s has the sequence number of %s", c.name(d), c.name(order[i-1]))
		}
		if m.Due != 0 {
			// It gets its place when it is due.
			continue
		}
		if i > 0 && d.EnqueuedAt < order[i-1].EnqueuedAt {
			c.fail("I8", "time went back by %d ms at %s", order[i-1].EnqueuedAt-d.EnqueuedAt, c.name(d))
		}
		if lastSent == nil || m.Send.Start > c.message(lastSent).Send.Start {
			lastSent = d
		} else if m.Send.acknowledged() && m.Send.End < c.message(lastSent).Send.Start {
			c.fail("I5", "%s was acknowledged before %s was sent", c.name(d), c.name(lastSent))
		}
		if m.Session != "" {
			sessions[m.Session] = append(sessions[m.Session], d)
		}
	}
	for _, session := range sessions {
		c.checkSessionOrder(session)
	}
}
