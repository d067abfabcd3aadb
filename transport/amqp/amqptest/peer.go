// Package amqptest is an AMQP peer for tests that speaks frame by frame,
// to say what a client library cannot or will not.
package amqptest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"raftbus/transport/amqp/wire"
)

// The protocol headers.
const (
	HeaderAMQP = "AMQP\x00\x01\x00\x00"
	HeaderSASL = "AMQP\x03\x01\x00\x00"
)

// patience is how long a test waits for a frame on a loaded machine.
const patience = 60 * time.Second

// Symbol is an AMQP symbol.
type Symbol string

// Map is an AMQP map: keys and values in turn.
type Map []any

// Described is a described value.
type Described struct {
	Descriptor wire.Descriptor
	Value      any
}

// Composite is a described list.
func Composite(descriptor wire.Descriptor, fields ...any) Described {
	return Described{Descriptor: descriptor, Value: fields}
}

// Encode encodes values one after another. A plain int is written as a uint, which most fields are.
func Encode(values ...any) []byte {
	var e wire.Encoder
	encode(&e, values)
	return e.Buffer
}

func encode(e *wire.Encoder, values []any) {
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			e.Null()
		case bool:
			e.Bool(v)
		case uint8:
			e.Ubyte(v)
		case int:
			e.Uint(uint32(v))
		case int32:
			e.Int(v)
		case int64:
			e.Long(v)
		case uint64:
			e.Ulong(v)
		case time.Time:
			e.Timestamp(v.UnixMilli())
		case string:
			e.String(v)
		case Symbol:
			e.Symbol(string(v))
		case []byte:
			e.Binary(v)
		case [16]byte:
			e.UUID(v)
		case wire.Value:
			e.Value(v)
		case []any:
			mark := e.List()
			encode(e, v)
			e.End(mark)
		case Map:
			mark := e.Map()
			encode(e, v)
			e.End(mark)
		case Described:
			e.Describe(v.Descriptor)
			encode(e, []any{v.Value})
		default:
			panic(fmt.Sprintf("amqptest cannot encode a %T", value))
		}
	}
}

// EncodeFrame makes a whole frame.
func EncodeFrame(channel int, performative Described, payload []byte) []byte {
	frame := []byte{0, 0, 0, 0, 2, 0, byte(channel >> 8), byte(channel)}
	if performative.Descriptor >= wire.SASLMechanisms {
		frame[5] = 1
	}
	frame = append(append(frame, Encode(performative)...), payload...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	return frame
}

// Frame is a frame read. A heartbeat's Performative is wire.Unknown.
type Frame struct {
	Channel      int
	Size         int
	Performative wire.Descriptor
	Fields       []wire.Value
	Payload      []byte
}

// Int reads a numeric or boolean field.
func (f Frame) Int(field int) int { return int(f.Fields[field].Bits()) }

// Fields opens a described list.
func Fields(value wire.Value) (wire.Descriptor, []wire.Value) {
	descriptor, list := value.Composite()
	var fields []wire.Value
	for items := list.Items(); items.More(); {
		fields = append(fields, items.Next())
	}
	return descriptor, fields
}

// Section finds one section of an encoded message.
func Section(payload []byte, want wire.Descriptor) wire.Value {
	for {
		next, rest, err := wire.Cut(payload)
		if err != nil {
			return wire.Value{}
		}
		if descriptor, content := next.Composite(); descriptor == want {
			return content
		}
		payload = rest
	}
}

// ErrorText is an error's condition and description, and empty for null.
func ErrorText(value wire.Value) string {
	if _, fields := Fields(value); len(fields) >= 2 {
		return fields[0].Text() + ": " + fields[1].Text()
	}
	return ""
}

// Peer is one connection. Its methods fail the test on anything unexpected.
type Peer struct {
	T    testing.TB
	Conn net.Conn
}

// Dial connects, and says nothing yet.
func Dial(t testing.TB, address string) *Peer {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &Peer{T: t, Conn: conn}
}

// Write sends bytes as they are.
func (p *Peer) Write(data []byte) {
	p.T.Helper()
	_ = p.Conn.SetWriteDeadline(time.Now().Add(patience))
	if _, err := p.Conn.Write(data); err != nil {
		p.T.Fatalf("write: %v", err)
	}
}

// Send sends a frame without a payload.
func (p *Peer) Send(channel int, performative wire.Descriptor, fields ...any) {
	p.T.Helper()
	p.Write(EncodeFrame(channel, Composite(performative, fields...), nil))
}

// Transfer sends a whole unsettled message on channel 0. state may be nil.
func (p *Peer) Transfer(handle, deliveryID int, state any, payload []byte) {
	p.T.Helper()
	p.Write(EncodeFrame(0, Composite(wire.Transfer, handle, deliveryID, []byte{}, 0, false, false, nil, state), payload))
}

// ReadBytes reads an exact number of bytes.
func (p *Peer) ReadBytes(count int) []byte {
	p.T.Helper()
	data := make([]byte, count)
	_ = p.Conn.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.ReadFull(p.Conn, data); err != nil {
		p.T.Fatalf("read: %v", err)
	}
	return data
}

// Header exchanges a protocol header.
func (p *Peer) Header(header string) {
	p.T.Helper()
	p.Write([]byte(header))
	if answer := string(p.ReadBytes(len(header))); answer != header {
		p.T.Fatalf("the header %q was answered with %q", header, answer)
	}
}

// fieldCounts is what clients that read fields by position rely on.
var fieldCounts = map[wire.Descriptor]int{
	wire.Open: 10, wire.Begin: 8, wire.Attach: 14, wire.Flow: 11, wire.Transfer: 11, wire.Disposition: 6,
	wire.Detach: 3, wire.End: 1, wire.Close: 1, wire.SASLMechanisms: 1, wire.SASLChallenge: 1, wire.SASLOutcome: 2,
}

// Read reads any frame, and checks that it is written in full, with a one-byte descriptor.
func (p *Peer) Read() Frame {
	p.T.Helper()
	header := p.ReadBytes(8)
	frame := Frame{Channel: int(binary.BigEndian.Uint16(header[6:])), Size: int(binary.BigEndian.Uint32(header))}
	body := p.ReadBytes(frame.Size - len(header))
	if len(body) == 0 {
		return frame
	}
	value, payload, err := wire.Cut(body)
	if err == nil {
		err = value.Validate()
	}
	frame.Performative, frame.Fields = Fields(value)
	frame.Payload = payload
	if err != nil || body[1] != 0x53 || len(frame.Fields) != fieldCounts[frame.Performative] {
		p.T.Fatalf("badly encoded frame %x (error: %v)", body, err)
	}
	return frame
}

// Expect reads the next frame that is no heartbeat, which must be of this kind.
func (p *Peer) Expect(performative wire.Descriptor) Frame {
	p.T.Helper()
	frame := p.Read()
	for frame.Performative == wire.Unknown {
		frame = p.Read()
	}
	if frame.Performative != performative {
		p.T.Fatalf("got performative 0x%x, want 0x%x %s", frame.Performative, performative, ErrorText(frame.Fields[len(frame.Fields)-1]))
	}
	return frame
}

// ExpectSettlement reads up to the disposition that settles a delivery. One that states the outcome first must agree with it.
func (p *Peer) ExpectSettlement() Frame {
	p.T.Helper()
	frame := p.Expect(wire.Disposition)
	if frame.Int(3) == 1 {
		return frame
	}
	settling := p.Expect(wire.Disposition)
	if settling.Int(3) != 1 || settling.Int(1) != frame.Int(1) || !bytes.Equal(Encode(settling.Fields[4]), Encode(frame.Fields[4])) {
		p.T.Fatalf("the outcome of delivery %d was stated, and not settled in the same way", frame.Int(1))
	}
	return settling
}

// ExpectClose expects a close whose error holds every one of texts, and then the end of the stream.
func (p *Peer) ExpectClose(texts ...string) {
	p.T.Helper()
	p.ExpectError(p.Expect(wire.Close).Fields[0], texts...)
	p.ExpectEOF()
}

// ExpectError checks that an error's condition and description hold every one of texts.
func (p *Peer) ExpectError(err wire.Value, texts ...string) {
	p.T.Helper()
	for _, text := range texts {
		if !strings.Contains(ErrorText(err), text) {
			p.T.Fatalf("the error %q does not say %q", ErrorText(err), text)
		}
	}
}

// ExpectEOF expects the server to send nothing more and hang up.
func (p *Peer) ExpectEOF() {
	p.T.Helper()
	_ = p.Conn.SetReadDeadline(time.Now().Add(patience))
	if rest, err := io.ReadAll(p.Conn); len(rest) > 0 || err != nil {
		p.T.Fatalf("got %x and error %v, want the end of the stream", rest, err)
	}
}

// SASL runs the SASL layer and returns the outcome's code. response may be nil.
func (p *Peer) SASL(mechanism string, response any) int {
	p.T.Helper()
	p.Header(HeaderSASL)
	p.Expect(wire.SASLMechanisms)
	p.Send(0, wire.SASLInit, Symbol(mechanism), response)
	return p.Expect(wire.SASLOutcome).Int(0)
}

// Open opens the connection, with the fields of an open frame that follow the container id.
func (p *Peer) Open(fields ...any) {
	p.T.Helper()
	p.Header(HeaderAMQP)
	p.Send(0, wire.Open, append([]any{"amqptest"}, fields...)...)
	p.Expect(wire.Open)
}

// Begin starts a session on channel 0 that takes window frames.
func (p *Peer) Begin(window int) {
	p.T.Helper()
	p.Send(0, wire.Begin, nil, 0, window, 1<<20)
	p.Expect(wire.Begin)
}

// AttachSender attaches to a target on channel 0, and returns the credit given.
func (p *Peer) AttachSender(handle int, target Described) int {
	p.T.Helper()
	p.Send(0, wire.Attach, fmt.Sprint("link-", handle), handle, false, nil, nil, Composite(wire.Source), target)
	p.expectAttached()
	return p.Expect(wire.Flow).Int(6)
}

// AttachReceiver attaches to an address on channel 0, for messages that it will settle, and gives no credit.
func (p *Peer) AttachReceiver(handle int, address string) {
	p.T.Helper()
	p.Send(0, wire.Attach, fmt.Sprint("link-", handle), handle, true, uint8(0), uint8(1), Composite(wire.Source, address), Composite(wire.Target))
	p.expectAttached()
}

func (p *Peer) expectAttached() {
	p.T.Helper()
	if p.Expect(wire.Attach).Fields[5].IsNull() {
		p.T.Fatalf("the attach was refused: %s", ErrorText(p.Expect(wire.Detach).Fields[2]))
	}
}

// Credit gives a link on channel 0 credit, counted from deliveryCount, and opens the session's window wide.
func (p *Peer) Credit(handle, deliveryCount, credit int, drain bool) {
	p.T.Helper()
	p.Send(0, wire.Flow, 0, 1<<30, 0, 1<<20, handle, deliveryCount, credit, nil, drain)
}

// Sync makes a round trip on a session of its own, and so checks that the server had nothing else to say.
func (p *Peer) Sync() {
	p.T.Helper()
	const channel = 999
	p.Send(channel, wire.Begin, nil, 0, 1, 1)
	p.Expect(wire.Begin)
	p.Send(channel, wire.End)
	p.Expect(wire.End)
}
