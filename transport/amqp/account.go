package amqp

import (
	"sync/atomic"

	"raftbus/cluster/memory/fairshare"
)

// What each thing that a peer makes the server keep is taken to cost, with the handler's part of it.
const (
	sessionBytes = 512
	linkBytes    = 4 << 10
	// leastKeptBytes is for what an SDK needs to work at all: one link to an entity, and a pair each to $cbs and $management.
	leastKeptBytes = 6 * linkBytes
	// outgoingBytes is for one unsettled delivery. They are paid for outgoingBlock at a time.
	outgoingBytes, outgoingBlock = 128, 256
	// maxUnpaidLinks bounds the links that were refused for lack of memory, and that the peer has not detached.
	maxUnpaidLinks = 256
	// leastUnsettledBytes is divided among quiet connections however small Limits.UnsettledBytes is.
	leastUnsettledBytes = 1 << 20
)

// pools is the memory that a server's connections share.
type pools struct {
	// guests has all the shares of connections that are not trusted, so that those cannot use up the others.
	guests, incoming, kept, replies *fairshare.Pool
	// frames and guestFrames are for what readers have in part.
	frames, guestFrames *fairshare.Pool
}

func newPools(limits *Limits) pools {
	ledger := limits.Ledger
	p := pools{
		guests: ledger.NewPool("guests", limits.GuestBytes), incoming: limits.Incoming,
		kept: ledger.NewPool("kept", limits.KeptBytes), replies: ledger.NewPool("replies", limits.ReplyBytes),
		frames: ledger.NewPool("frames", limits.FrameBytes), guestFrames: ledger.NewPool("guests' frames", limits.FrameBytes/8),
	}
	if p.incoming == nil {
		p.incoming = fairshare.NewPool(defaultIncomingBytes)
	}
	return p
}

// Account counts what one peer makes the server keep, and holds that against the connection's limits and the server's pools.
type Account struct {
	server *Server
	limits *ConnLimits
	// The shares of the pools: incoming is for messages of several frames, kept for sessions, links and what
	// the handler keeps, outgoing for unsettled deliveries, and replies for those that wait for credit.
	incoming, kept, outgoing, replies *fairshare.Share
	// unsettledBytes is for the messages that wait for the handler. Any goroutine may change it.
	unsettledBytes atomic.Int64
	// links counts those that the peer has not detached, and unpaidLinks those of them that were refused for a limit.
	links, unpaidLinks int
	// unsettledOutgoing counts deliveries, of which the share outgoing covers outgoingPaid.
	unsettledOutgoing, outgoingPaid int
}

func guestAccount(server *Server) Account {
	guests := server.pools.guests
	return Account{
		server: server, limits: &server.limits.Guest,
		incoming: guests.NewShare(), kept: guests.NewShareWithLeast(leastKeptBytes),
		outgoing: guests.NewShare(), replies: guests.NewShare(),
	}
}

// Trust lifts the limits of a guest, once the peer has proved who it is.
func (a *Account) Trust() {
	if a.Trusted() {
		return
	}
	pools := &a.server.pools
	a.limits = &a.server.limits.Trusted
	a.incoming.MoveTo(pools.incoming)
	a.kept.MoveTo(pools.kept)
	a.outgoing.MoveTo(pools.kept)
	a.replies.MoveTo(pools.replies)
}

// Trusted reports whether Trust was called.
func (a *Account) Trusted() bool { return a.limits == &a.server.limits.Trusted }

func (a *Account) kind() string {
	if a.Trusted() {
		return "connection"
	}
	return "unauthenticated connection"
}

// take charges bytes to a share that ConnLimits.ReservedBytes also bounds, or says which limit is reached.
func (a *Account) take(share *fairshare.Share, bytes int) *Error {
	if share.Size()+int64(bytes) > a.limits.ReservedBytes {
		return Errorf(ResourceLimitExceeded, "The limit of %d bytes held for one %s is reached.", a.limits.ReservedBytes, a.kind())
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
func (a *Account) Keep(what string, bytes int) *Error {
	if !a.kept.Take(int64(bytes)) {
		return Errorf(ResourceLimitExceeded, "This node has no memory for another %s: its limit of %d bytes for the links and sessions of all connections is reached.",
			what, a.kept.Pool().Limit())
	}
	return nil
}

// Discard gives back what Keep took. It is needed after the connection has closed too.
func (a *Account) Discard(bytes int) { a.kept.Give(int64(bytes)) }

// Reserve charges a reply that waits for the peer's credit. If there is no room it says so, and charges nothing.
func (a *Account) Reserve(bytes int) *Error { return a.take(a.replies, bytes) }

// ReserveAnyway is Reserve for a reply that must not be lost.
func (a *Account) ReserveAnyway(bytes int) { a.replies.Force(int64(bytes)) }

// Unreserve gives back what Reserve took. It is needed after the connection has closed too.
func (a *Account) Unreserve(bytes int) { a.replies.Give(int64(bytes)) }

// RoomForReplies is nil unless unread replies have used up the memory for them. It may be called from any goroutine.
func (a *Account) RoomForReplies() *Error {
	if a.replies.Crowded() {
		return errNoRoom(a.replies)
	}
	return nil
}

// roomForOutgoing is nil if one more delivery may stay unsettled. What it charges
// comes back only when the connection ends, since the tables of deliveries never shrink.
func (a *Account) roomForOutgoing() *Error {
	if limit := a.server.limits.UnsettledOutgoing; a.unsettledOutgoing >= limit {
		return Errorf(DetachForced, "The limit of %d unsettled deliveries on one connection is reached.", limit)
	}
	if a.unsettledOutgoing < a.outgoingPaid {
		return nil
	}
	if !a.outgoing.Take(outgoingBlock * outgoingBytes) {
		return Errorf(DetachForced, "This node has no memory for more than the %d unsettled deliveries of this connection.", a.unsettledOutgoing)
	}
	a.outgoingPaid += outgoingBlock
	return nil
}

// releaseOutgoing is for the end of the connection.
func (a *Account) releaseOutgoing() { a.outgoing.Give(a.outgoing.Size()) }

// admitSession charges one more session than there are, or says why it is refused.
func (a *Account) admitSession(sessions int) *Error {
	if sessions >= a.limits.Sessions {
		return Errorf(ResourceLimitExceeded, "The limit of %d sessions on one %s is reached.", a.limits.Sessions, a.kind())
	}
	return a.Keep("session", sessionBytes)
}

// admitLink counts a link, and charges its bytes or says why it is refused. A refused link keeps its
// handle until the peer detaches it, so either way it leads to forgetLink with what was charged.
func (a *Account) admitLink(bytes int) (charged int, refusal *Error) {
	a.links++
	if a.links > a.limits.Links {
		refusal = Errorf(ResourceLimitExceeded, "The limit of %d links on one %s is reached.", a.limits.Links, a.kind())
	} else {
		refusal = a.Keep("link", bytes)
	}
	if refusal != nil {
		a.unpaidLinks++
		return 0, refusal
	}
	return bytes, nil
}

func (a *Account) forgetLink(charged int) {
	a.links--
	a.Discard(charged)
	if charged == 0 {
		a.unpaidLinks--
	}
}

// hoardsRefusedLinks reports whether the peer fails to detach the links that it was refused.
func (a *Account) hoardsRefusedLinks() bool {
	return a.unpaidLinks > min(a.limits.Links, maxUnpaidLinks)
}

// LinkCount counts the links that the peer has not detached.
func (a *Account) LinkCount() int { return a.links }

func (a *Account) chargeUnsettled(bytes int64) {
	a.unsettledBytes.Add(bytes)
	a.server.unsettledBytes.Add(bytes)
}

// mustPause reports whether the peer has so much unsettled, or so many bytes unread, that it is not read for now.
func (a *Account) mustPause(unwritten int) bool {
	server, unsettled := a.server, a.unsettledBytes.Load()
	if a.leavesUnread(unwritten) || unsettled > a.limits.UnsettledBytes {
		return true
	}
	all := server.unsettledBytes
	// With few connections an even part would be most of the whole, on top of what the greedy ones have.
	return all.Used() > all.Limit() && unsettled > min(server.evenPart(max(all.Total(), leastUnsettledBytes)), fairshare.Floor)
}

// leavesUnread reports whether the peer has more answers unread than it may. To pause a connection sooner does it no harm.
func (a *Account) leavesUnread(unwritten int) bool {
	return unwritten > min(a.limits.UnwrittenBytes, int(a.server.evenPart(a.server.limits.UnwrittenBytes)))
}
