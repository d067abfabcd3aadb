package amqp

import (
	"cmp"
	"errors"

	"raftbus/transport/amqp/wire"
)

type linkState uint8

const (
	// attaching waits for the handler's answer.
	attaching linkState = iota
	attached
	// detachSent waits for the peer's detach, and ignores frames that crossed ours.
	detachSent
	// detachDelayed has the peer's detach, and waits for the handler to let it be answered.
	detachDelayed
	gone
)

const (
	senderModeSettled = 1
	senderModeMixed   = 2
)

// Link is one link, from its attach to its detach. Its exported fields are what the peer asked for.
// Messages pass through one of its two halves: Out if the peer receives, and else in.
type Link struct {
	Name string
	// PeerReceives tells a link for Produce from a link for Consume.
	PeerReceives bool
	// Settled asks that messages be sent settled.
	Settled bool
	// Source and Target are the addresses, which the answer repeats unless it has an Address.
	Source, Target string
	// Coordinator marks a link whose target is the transaction coordinator.
	Coordinator bool
	// Terminus and DesiredCapabilities are dropped when the attach is answered.
	Terminus            Terminus
	DesiredCapabilities []string
	// MaxMessageSize is the largest message that the peer takes, or zero for any.
	MaxMessageSize uint64
	// Closed is set before OnDetach if the peer's detach ends the link for good, and does not merely suspend it.
	Closed bool
	// Filter and Properties are maps or null. They are dropped when the attach is answered.
	Filter, Properties wire.Value
	// OnDetach, if set, is called once when the link ends, for whatever reason, answered or not.
	OnDetach func()

	Out Outbound

	session                  *Session
	handle                   uint32
	state                    linkState
	senderMode, receiverMode uint8
	deliveryCount, credit    uint32
	// described is what Describe has said of the answer, or nil.
	described *Answer
	// suspended is set if the peer has detached without closing. detachDelays counts the delays that are not done.
	suspended    bool
	detachDelays int
	detachError  *Error
	// chargedBytes is what the link was charged. It is zero if the link was refused for a limit.
	chargedBytes int

	in inbound
}

// Answer is what the server adds to an attach.
type Answer struct {
	// These describe the server's end: the source if the peer receives, and otherwise the target.
	Address          string
	Dynamic, Durable bool
	DistributionMode string
	Capabilities     []string
	// Filter and Properties are encoded maps, or nil.
	Filter, Properties []byte
}

// Describe fixes what the answer says of the server's end, for a handler that finds the node in one step and opens the link in another.
func (l *Link) Describe(end Answer) { l.described = &end }

// Session is the session that the link belongs to.
func (l *Link) Session() *Session { return l.session }

// Ended reports whether either side has detached the link.
func (l *Link) Ended() bool { return l.state > attached }

func (s *Session) handleAttach(fields *wire.Items) *Error {
	link := &Link{session: s, Name: fields.Text(), handle: fields.Uint("handle"), PeerReceives: fields.Bool()}
	link.in.link, link.Out.link = link, link
	senderMode, receiverMode := fields.UintOr(senderModeMixed), fields.UintOr(0)
	if senderMode > senderModeMixed || receiverMode > 1 {
		fields.Fail(errors.New("a settle mode is unknown"))
	}
	link.senderMode, link.receiverMode, link.Settled = uint8(senderMode), uint8(receiverMode), senderMode == senderModeSettled
	link.decodeTermini(fields)
	fields.Skip(2) // unsettled, incomplete-unsettled: links are never resumed
	if count := fields.UintOr(0); !link.PeerReceives {
		link.deliveryCount = count
	}
	link.MaxMessageSize = fields.Next().Bits()
	fields.Skip(1) // offered-capabilities
	link.DesiredCapabilities = decodeSymbols(fields)
	link.Properties = keepMap(fields)
	if err := fields.Err(); err != nil {
		return malformed("attach frame", err)
	}
	c := s.conn
	if earlier := s.links[link.handle]; earlier != nil {
		if earlier.Out.detachedInDrain() {
			earlier.acceptDetach()
		}
		if earlier.state < detachDelayed {
			return Errorf(HandleInUse, "Handle %d has a link already.", link.handle)
		}
		earlier.answerDetach()
	}
	s.links[link.handle] = link
	var err *Error
	link.chargedBytes, err = c.account.admitLink(link.size())
	if err == nil {
		c.handler.Attach(link)
		return nil
	}
	if c.account.hoardsRefusedLinks() {
		return err
	}
	link.Detach(err)
	link.Name, link.Source, link.Target = "", "", ""
	return nil
}

// size is what a new link is taken to cost. The handler keeps a copy or two of the addresses.
func (l *Link) size() int {
	return linkBytes + len(l.Name) + 3*(len(l.Source)+len(l.Target)) + len(l.Filter.Bytes()) + len(l.Properties.Bytes())
}

// keepMap reads a map into memory of its own, since the read buffer is reused.
func keepMap(fields *wire.Items) wire.Value {
	value := fields.Typed(wire.Map)
	if value.IsNull() {
		return value
	}
	fields.Fail(value.Validate())
	var e wire.Encoder
	e.Value(value)
	kept, _, _ := wire.Cut(e.Buffer)
	return kept
}

// writeAttach refuses the link if answer is nil.
func (l *Link) writeAttach(answer *Answer) {
	c := l.session.conn
	frame, e := c.out.beginFrame(l.session.channel, wire.Attach), &c.out.Encoder
	e.String(l.Name)
	e.Uint(l.handle)
	e.Bool(!l.PeerReceives)
	e.Ubyte(l.senderMode)
	e.Ubyte(l.receiverMode)
	if answer != nil {
		l.encodeTermini(e, cmp.Or(l.described, answer))
	} else {
		e.Nulls(2)
		answer = &Answer{}
	}
	e.Null()
	e.Bool(false)
	if l.PeerReceives {
		e.Uint(0)
	} else {
		e.Null()
	}
	if l.in.maxMessageSize > 0 {
		e.Ulong(uint64(l.in.maxMessageSize))
	} else {
		e.Null()
	}
	e.Nulls(2)
	e.Raw(answer.Properties)
	c.out.endFrame(frame)
	l.Terminus, l.Filter, l.Properties = Terminus{}, wire.Value{}, wire.Value{}
	l.DesiredCapabilities, l.described = nil, nil
}

func (l *Link) writeDetach(err *Error) {
	c := l.session.conn
	frame := c.out.beginFrame(l.session.channel, wire.Detach)
	c.out.Uint(l.handle)
	c.out.Bool(!l.suspended)
	encodeError(&c.out.Encoder, err, c.out.frameSize)
	c.out.endFrame(frame)
}

// Detach ends the link, or refuses it if it was not answered yet. It does nothing to a link that has ended.
func (l *Link) Detach(err *Error) {
	if l.Ended() {
		return
	}
	if l.state == attaching {
		l.writeAttach(nil)
	}
	l.writeDetach(err)
	l.state = detachSent
	l.release()
	if l.Out.detachedInDrain() {
		l.forget()
	}
}

func (s *Session) handleDetach(fields *wire.Items) *Error {
	link, closed := s.links[fields.Uint("handle")], fields.Bool()
	if link != nil && !link.Ended() {
		link.Closed, link.suspended = closed, !closed
	}
	switch {
	case fields.Err() != nil:
		return malformed("detach frame", fields.Err())
	case link == nil || link.state == detachDelayed:
	case link.state == detachSent:
		link.forget()
	case link.Out.drainOutlastsDetach():
		link.Out.detachAfterDrain()
	default:
		link.acceptDetach()
	}
	return nil
}

// acceptDetach ends a link that the peer has detached.
func (l *Link) acceptDetach() {
	if l.Ended() {
		return
	}
	if l.state == attaching {
		l.writeAttach(nil)
	}
	l.state = detachDelayed
	l.release()
	if l.detachDelays == 0 {
		l.answerDetach()
	}
}

// DelayDetach, called from OnDetach, keeps back the answer to the peer's detach until done is called from any goroutine.
// Several delays may overlap.
func (l *Link) DelayDetach() (done func()) {
	l.detachDelays++
	return func() {
		l.session.conn.Post(func() {
			l.detachDelays--
			if l.detachDelays == 0 {
				l.answerDetach()
			}
		})
	}
}

// FailDetach puts an error into the delayed answer to the peer's detach.
func (l *Link) FailDetach(err *Error) { l.detachError = err }

func (l *Link) answerDetach() {
	if l.state == detachDelayed {
		l.writeDetach(l.detachError)
		l.forget()
	}
}

// forget frees the link's handle.
func (l *Link) forget() {
	l.state = gone
	delete(l.session.links, l.handle)
	l.session.conn.account.forgetLink(l.chargedBytes)
}

// release drops what the link holds and tells the handler.
func (l *Link) release() {
	l.in.release()
	l.Out.release()
	if l.OnDetach != nil {
		l.OnDetach()
	}
}
