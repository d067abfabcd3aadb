package amqp

import "raftbus/cluster/memory/fairshare"

// What each thing that a peer makes the server keep is taken to cost, with the handler's part of it.
const (
	sessionBytes = 512
	linkBytes    = 4 << 10
	// outgoingBytes is for one unsettled delivery. They are paid for outgoingBlock at a time.
	outgoingBytes, outgoingBlock = 128, 256
	// maxUnpaidLinks bounds the links that were refused for lack of memory, and that the peer has not detached.
	maxUnpaidLinks = 256
)

// pools is the memory that a server's connections share.
type pools struct {
	// guests has all the shares of connections that are not trusted, so that those cannot use up the others.
	guests, incoming, kept, replies *fairshare.Pool
}

func newPools(limits *Limits) pools {
	p := pools{
		guests: fairshare.NewPool(limits.GuestBytes), incoming: limits.Incoming,
		kept: fairshare.NewPool(limits.KeptBytes), replies: fairshare.NewPool(limits.ReplyBytes),
	}
	if p.incoming == nil {
		p.incoming = fairshare.NewPool(defaultIncomingBytes)
	}
	return p
}

// shares is one connection's part of the pools.
type shares struct {
	// incoming is for messages of several frames, kept for sessions, links and what the
	// handler keeps, outgoing for unsettled deliveries, and replies for those that wait for credit.
	incoming, kept, outgoing, replies *fairshare.Share
}

func (p *pools) guestShares() shares {
	return shares{p.guests.NewShare(), p.guests.NewShare(), p.guests.NewShare(), p.guests.NewShare()}
}

func (p *pools) trust(s *shares) {
	s.incoming.MoveTo(p.incoming)
	s.kept.MoveTo(p.kept)
	s.outgoing.MoveTo(p.kept)
	s.replies.MoveTo(p.replies)
}

// take charges bytes to a share that ConnLimits.ReservedBytes also bounds, or says which limit is reached.
func (c *Conn) take(share *fairshare.Share, bytes int) *Error {
	if share.Size()+int64(bytes) > c.limits.ReservedBytes {
		return Errorf(ResourceLimitExceeded, "The limit of %d bytes held for one %s is reached.", c.limits.ReservedBytes, c.kind())
	}
	if !share.Take(int64(bytes)) {
		return errNoRoom(share)
	}
	return nil
}

func errNoRoom(share *fairshare.Share) *Error {
	return Errorf(ResourceLimitExceeded, "The limit of %d bytes held for all connections is reached.", share.Pool().Limit())
}

// Keep charges the server's memory for something that the peer has made the handler keep, such as a transaction.
func (c *Conn) Keep(what string, bytes int) *Error {
	if !c.shares.kept.Take(int64(bytes)) {
		return Errorf(ResourceLimitExceeded, "This node has no memory for another %s: its limit of %d bytes for the links and sessions of all connections is reached.",
			what, c.shares.kept.Pool().Limit())
	}
	return nil
}

// Discard gives back what Keep took. It is needed after the connection has closed too.
func (c *Conn) Discard(bytes int) { c.shares.kept.Give(int64(bytes)) }

// Reserve charges a reply that waits for the peer's credit. If there is no room it says so, and charges nothing.
func (c *Conn) Reserve(bytes int) *Error { return c.take(c.shares.replies, bytes) }

// ReserveAnyway is Reserve for a reply that must not be lost.
func (c *Conn) ReserveAnyway(bytes int) { c.shares.replies.Force(int64(bytes)) }

// Unreserve gives back what Reserve took. It is needed after the connection has closed too.
func (c *Conn) Unreserve(bytes int) { c.shares.replies.Give(int64(bytes)) }

// RoomForReplies is nil unless unread replies have used up the memory for them. It may be called from any goroutine.
func (c *Conn) RoomForReplies() *Error {
	if c.shares.replies.Crowded() {
		return errNoRoom(c.shares.replies)
	}
	return nil
}

// roomForOutgoing is nil if one more delivery may stay unsettled. What it charges
// comes back only when the connection ends, since the tables of deliveries never shrink.
func (c *Conn) roomForOutgoing() *Error {
	if limit := c.server.limits.UnsettledOutgoing; c.unsettledOutgoing >= limit {
		return Errorf(DetachForced, "The limit of %d unsettled deliveries on one connection is reached.", limit)
	}
	if c.unsettledOutgoing < c.outgoingPaid {
		return nil
	}
	if !c.shares.outgoing.Take(outgoingBlock * outgoingBytes) {
		return Errorf(DetachForced, "This node has no memory for more than the %d unsettled deliveries of this connection.", c.unsettledOutgoing)
	}
	c.outgoingPaid += outgoingBlock
	return nil
}

// unwrittenLimit divides Limits.UnwrittenBytes evenly. To pause a connection sooner does it no harm.
func (c *Conn) unwrittenLimit() int {
	even := c.server.limits.UnwrittenBytes / max(c.server.connections.Load(), 1)
	return min(c.limits.UnwrittenBytes, int(max(even, fairshare.Floor)))
}
