package amqp

// outbox lets the links of a connection take turns to send, and bounds the messages that they have half written.
type outbox struct {
	server *Server
	// first and last are the ends of the queue of links that may have something to send. Outbound.nextReady threads it.
	first, last *Outbound
	// crowded holds the links that wait for keptBytes, the sum over keepingLinks links, to fall.
	crowded                 map[*Outbound]struct{}
	keptBytes, keepingLinks int
	// starvedLinks counts the links that wait for their stream in the middle of a message.
	starvedLinks int
	// pieces is reused for the payload of every transfer.
	pieces [][]byte
	// headBuffer is lent to producers for Outgoing.Head.
	headBuffer []byte
}

func (o *outbox) hasReady() bool { return o.first != nil }

func (o *outbox) schedule(sender *Outbound) {
	if sender.queued || sender.link.state != attached {
		return
	}
	if o.first == nil {
		o.first = sender
	} else {
		o.last.nextReady = sender
	}
	o.last, sender.queued = sender, true
}

// fill has the links write a frame each, in turn, until out has enough for one write.
func (o *outbox) fill(out *frameBuffer) {
	for o.first != nil && len(out.Buffer) < o.server.batchSize() {
		sender := o.first
		o.first, sender.nextReady, sender.queued = sender.nextReady, nil, false
		if o.first == nil {
			o.last = nil
		}
		if sender.sendFrame() {
			o.schedule(sender)
		}
	}
}

func (o *outbox) setStarved(message *sending, starved bool) {
	if starved && !message.starved {
		o.starvedLinks++
	} else if !starved && message.starved {
		o.starvedLinks--
	}
	message.starved = starved
}

// keep counts a link's copy of the rest of its message, until giveBack.
func (o *outbox) keep(bytes int) {
	if bytes == 0 {
		return
	}
	o.keptBytes += bytes
	o.keepingLinks++
	o.server.outgoingBytes.Add(int64(bytes))
}

func (o *outbox) giveBack(bytes int) {
	if bytes == 0 {
		return
	}
	o.keptBytes -= bytes
	o.keepingLinks--
	o.server.outgoingBytes.Add(-int64(bytes))
	for sender := range o.crowded {
		o.schedule(sender)
	}
	o.crowded = nil
}

// waitsForRoom keeps a link from starting a message while the connection has a batch's worth of half-written ones.
// One message alone, however large, holds no other link up.
func (o *outbox) waitsForRoom(sender *Outbound) bool {
	if o.keepingLinks < 2 || o.keptBytes < o.server.batchSize() {
		return false
	}
	if o.crowded == nil {
		o.crowded = map[*Outbound]struct{}{}
	}
	o.crowded[sender] = struct{}{}
	return true
}
