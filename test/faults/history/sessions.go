package history

import (
	"cmp"
	"slices"
)

// checkSessionOrder takes one delivery of each of a session's messages, by sequence number.
func (c *checker) checkSessionOrder(session []*Delivery) {
	lastAcknowledged := 0
	for i, current := range session {
		if m := c.message(current); m.Send.acknowledged() {
			if m.ID < lastAcknowledged {
				c.fail("I5", "%s was sent before message %d of its session, and enqueued after it", c.name(current), lastAcknowledged)
			}
			lastAcknowledged = m.ID
		}
		if i == 0 {
			continue
		}
		earlier := c.copies[copyKey{session[i-1].Message, current.Entity}]
		for _, d := range c.copies[copyKey{current.Message, current.Entity}] {
			if !slices.ContainsFunc(earlier, func(e *Delivery) bool {
				return (e.Hold == d.Hold && e.Received <= d.Received) || (c.may(e, Complete) && e.Settle.Start <= d.Received)
			}) {
				c.fail("I5", "%s overtook %s in its session", c.name(d), c.name(earlier[0]))
			}
		}
	}
}

// checkHolds checks that a session has one holder at a time, and that its state is the last one written.
func (c *checker) checkHolds() {
	// lastAct is the start of each hold's last request that the broker carried out.
	lastAct := make([]Moment, len(c.holds)+1)
	for _, d := range c.deliveries {
		if hold := cmp.Or(d.SettledIn, d.Hold); d.Settle.acknowledged() {
			lastAct[hold] = max(lastAct[hold], d.Settle.Start)
		}
	}
	sessions := map[string][]*Hold{}
	for _, hold := range c.holds {
		sessions[hold.Session] = append(sessions[hold.Session], hold)
		if hold.Write.acknowledged() {
			lastAct[hold.ID] = max(lastAct[hold.ID], hold.Write.Start)
		}
	}
	for _, hold := range c.holds {
		for _, other := range sessions[hold.Session] {
			if other.LockedUntil > hold.LockedUntil && other.Accepted < lastAct[hold.ID] {
				c.fail("I4", "hold %d of session %s still acted at %s, after hold %d had begun", hold.ID, hold.Session, lastAct[hold.ID], other.ID)
				break
			}
		}
		if hold.Read.acknowledged() {
			c.checkState(hold, sessions[hold.Session])
		}
	}
}

func (c *checker) checkState(reader *Hold, holds []*Hold) {
	writer := new(Hold)
	if reader.Found != 0 {
		at := slices.IndexFunc(holds, func(hold *Hold) bool { return hold.ID == reader.Found })
		if at < 0 || !holds[at].Write.possible() || holds[at].Write.Start > reader.Read.End {
			c.fail("I5", "hold %d of session %s read the state %d, which was never stored", reader.ID, reader.Session, reader.Found)
			return
		}
		writer = holds[at]
	}
	for _, later := range holds {
		if later.LockedUntil > writer.LockedUntil && later.Write.acknowledged() && later.Write.End < reader.Read.Start {
			c.fail("I5", "hold %d of session %s read the state %d, after %d had replaced it", reader.ID, reader.Session, reader.Found, later.ID)
			return
		}
	}
}
