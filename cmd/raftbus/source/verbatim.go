package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"raftbus/fsm/model"
	"raftbus/transport/amqp/wire"
)

const (
	frameHeaderBytes = 8
	// maxPayloadBytes leaves room for the largest message with its properties.
	maxPayloadBytes = 2 * 100 << 20
)

// verbatimConn hands the SDK each message as the body of another, which has only what the SDK itself needs.
// The SDK ends its link on a decimal or a char wherever in a message it is, and changes some other types.
//
// It passes on every frame as it comes, so windows and heartbeats work as ever. Only the payload of a
// message waits for its last frame. It relies on the SDK's having one receiving link in a session.
type verbatimConn struct {
	net.Conn
	frames *bufio.Reader
	// unread is what the SDK has yet to take of the last frame.
	unread   []byte
	sessions map[uint16]*incoming
}

// incoming is the link on which a session receives.
type incoming struct {
	rewrite func(payload []byte) []byte
	payload []byte
}

func newVerbatimConn(conn net.Conn) *verbatimConn {
	return &verbatimConn{Conn: conn, frames: bufio.NewReader(conn), sessions: map[uint16]*incoming{}}
}

func (c *verbatimConn) Read(buffer []byte) (n int, err error) {
	if len(c.unread) == 0 {
		if c.unread, err = c.nextFrame(); err != nil {
			return 0, err
		}
	}
	n = copy(buffer, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *verbatimConn) nextFrame() ([]byte, error) {
	frame := make([]byte, frameHeaderBytes)
	if _, err := io.ReadFull(c.frames, frame); err != nil {
		return nil, err
	}
	size, bodyAt, isSASL := int(binary.BigEndian.Uint32(frame)), 4*int(frame[4]), frame[5] != 0
	if bytes.HasPrefix(frame, []byte("AMQP")) {
		return frame, nil
	}
	if bodyAt < frameHeaderBytes || size < bodyAt || size > maxPayloadBytes {
		return nil, fmt.Errorf("the answer %q is not AMQP", frame)
	}
	frame = slices.Grow(frame, size)[:size]
	if _, err := io.ReadFull(c.frames, frame[frameHeaderBytes:]); err != nil {
		return nil, err
	}
	if isSASL {
		return frame, nil
	}
	// The SDK reports a frame that is malformed.
	performative, payload, _ := wire.Cut(frame[bodyAt:])
	channel := binary.BigEndian.Uint16(frame[6:])
	switch descriptor, fields := performative.Composite(); {
	case descriptor == wire.Attach:
		c.attach(channel, fields.Items())
	case descriptor == wire.Transfer && c.sessions[channel] != nil:
		return c.sessions[channel].transfer(frame[:size-len(payload)], fields.Items(), payload)
	}
	return frame, nil
}

func (c *verbatimConn) attach(channel uint16, fields wire.Items) {
	fields.Skip(2)
	if sourceReceives := fields.Bool(); sourceReceives {
		return
	}
	fields.Skip(2)
	_, source := fields.Next().Composite()
	sourceFields := source.Items()
	address := sourceFields.Next().Text()
	switch address[strings.LastIndexByte(address, '/')+1:] {
	case "$cbs":
		delete(c.sessions, channel)
	case "$management":
		c.sessions[channel] = &incoming{rewrite: wrapPeeked}
	default:
		c.sessions[channel] = &incoming{rewrite: wrap}
	}
}

// transfer returns the frame that starts with head, with the whole message if this is its end.
func (link *incoming) transfer(head []byte, fields wire.Items, payload []byte) ([]byte, error) {
	fields.Skip(5)
	more := fields.Bool()
	fields.Skip(3)
	aborted := fields.Bool()
	if link.payload = append(link.payload, payload...); len(link.payload) > maxPayloadBytes {
		return nil, fmt.Errorf("a message is larger than the limit of %d bytes", model.Premium.MaxMessageBytes())
	}
	if !more && !aborted {
		head = append(head, link.rewrite(link.payload)...)
	}
	if !more || aborted {
		link.payload = nil
	}
	binary.BigEndian.PutUint32(head, uint32(len(head)))
	return head, nil
}

// eachSection stops at a section that is malformed.
func eachSection(encoded []byte, visit func(descriptor wire.Descriptor, content wire.Value, whole []byte)) {
	for len(encoded) > 0 {
		section, rest, err := wire.Cut(encoded)
		if err != nil {
			return
		}
		descriptor, content := section.Composite()
		visit(descriptor, content, encoded[:len(encoded)-len(rest)])
		encoded = rest
	}
}

// wrap makes a message whose body is the original, with its header, its system properties and the broker's annotations.
func wrap(original []byte) []byte {
	var e wire.Encoder
	eachSection(original, func(descriptor wire.Descriptor, content wire.Value, whole []byte) {
		switch descriptor {
		case wire.Header, wire.Properties:
			e.Buffer = append(e.Buffer, whole...)
		case wire.DeliveryAnnotations, wire.MessageAnnotations:
			e.Describe(descriptor)
			kept := e.Map()
			for entries := content.Items(); entries.More(); {
				key, value := entries.Next(), entries.Next()
				if key.IsText() && slices.Contains([]wire.Type{wire.Int, wire.Long, wire.Timestamp, wire.String, wire.UUID}, value.Type()) {
					e.Value(key)
					e.Value(value)
				}
			}
			e.End(kept)
		default:
		}
	})
	e.Describe(wire.Data)
	e.Binary(original)
	return e.Buffer
}

// wrapPeeked wraps the messages in the answer to a peek, and leaves any other answer as it is.
func wrapPeeked(answer []byte) []byte {
	var e wire.Encoder
	eachSection(answer, func(descriptor wire.Descriptor, content wire.Value, whole []byte) {
		messages := content.Get("messages")
		if descriptor != wire.AMQPValue || messages.IsNull() {
			e.Buffer = append(e.Buffer, whole...)
			return
		}
		e.Describe(descriptor)
		body := e.Map()
		e.String("messages")
		list := e.List()
		for items := messages.Items(); items.More(); {
			entry := e.Map()
			e.String("message")
			e.Binary(wrap(items.Next().Get("message").Bytes()))
			e.End(entry)
		}
		e.End(list)
		e.End(body)
	})
	return e.Buffer
}
