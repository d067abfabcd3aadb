package broker

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/snapshots/bodies"
)

// maxInlineBytes is the largest body that a Delivery carries itself.
const maxInlineBytes = 16 << 10

// Delivery is a message as a receiver or a peek gets it. Its Body and Passthrough must not be changed.
// Properties.TimeToLive is as sent; Envelope.ExpiresAt is what holds.
type Delivery struct {
	message.Message
	model.Envelope
	// Stream, unless nil, takes the place of Body.
	Stream *Body

	// propertyBytes is the size of the stored properties, both as sent and as changed.
	propertyBytes int
}

// BodyLen is the size of the body, as long as none of it has been read.
func (d *Delivery) BodyLen() int {
	if d.Stream != nil {
		return d.Stream.Len()
	}
	return len(d.Body)
}

// unshare copies what the delivery shares with the store, where a few bytes can keep a whole log entry in memory.
func (d *Delivery) unshare() {
	d.Body, d.Passthrough = bytes.Clone(d.Body), bytes.Clone(d.Passthrough)
}

// errGone reports a message that was removed or changed between the look at the state and the read of its bytes.
var errGone = errors.New("the message is gone")

// stored is the start of a message's blob, and its changed properties if it has any.
type stored struct{ first, patch []byte }

func storedInMemory(store BodyStore, envelope *model.Envelope) (s stored, found bool) {
	s.first, found = store.PartInMemory(envelope.Blob, 0)
	if found && envelope.Patch != 0 {
		s.patch, found = store.PartInMemory(envelope.Patch, 0)
	}
	return s, found
}

func readStored(read func(model.BlobID, uint32) ([]byte, error), envelope *model.Envelope) (s stored, err error) {
	s.first, err = read(envelope.Blob, 0)
	if err == nil && envelope.Patch != 0 {
		s.patch, err = read(envelope.Patch, 0)
	}
	return s, readError(err)
}

func readError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bodies.ErrNoBlob):
		return errGone
	default:
		return fmt.Errorf("read a stored message: %w", err)
	}
}

// decode leaves a body of more than inlineBytes in the store.
func (s stored) decode(store BodyStore, envelope *model.Envelope, inlineBytes int, into *Delivery) error {
	if err := message.Decode(s.first, &into.Message); err != nil {
		return fmt.Errorf("decode message %d: %w", envelope.Sequence, err)
	}
	into.Envelope, into.Stream = *envelope, nil
	start := len(s.first) - len(into.Body)
	into.propertyBytes = start + len(s.patch)
	if size := int(envelope.Size); size > len(s.first) || len(into.Body) > inlineBytes {
		into.Body, into.Stream = nil, &Body{store: store, blob: envelope.Blob, start: start, next: start, end: size}
	}
	if envelope.Patch != 0 {
		patched, err := message.DecodeProperties(s.patch)
		if err != nil {
			return fmt.Errorf("decode the properties of message %d: %w", envelope.Sequence, err)
		}
		into.Properties = *patched
	}
	envelope.Explain(&into.Properties)
	return nil
}

// load may wait for the disk.
func load(store BodyStore, envelope *model.Envelope, inlineBytes int) (*Delivery, error) {
	s, err := readStored(store.FetchPart, envelope)
	if err != nil {
		return nil, err
	}
	delivery := new(Delivery)
	return delivery, s.decode(store, envelope, inlineBytes, delivery)
}

// ReadStopped reads a message of a stopped node, with its whole Body.
func ReadStopped(readPart func(blob model.BlobID, part uint32) ([]byte, error), envelope *model.Envelope) (*Delivery, error) {
	s, err := readStored(readPart, envelope)
	if err != nil {
		return nil, err
	}
	s.first = append(make([]byte, 0, envelope.Size), s.first...)
	for part := 1; part < fsm.PartCount(envelope.Size); part++ {
		data, err := readPart(envelope.Blob, uint32(part))
		if err != nil {
			return nil, readError(err)
		}
		s.first = append(s.first, data...)
	}
	if len(s.first) != int(envelope.Size) {
		return nil, fmt.Errorf("message %d has %d bytes instead of %d", envelope.Sequence, len(s.first), envelope.Size)
	}
	delivery := new(Delivery)
	return delivery, s.decode(nil, envelope, math.MaxInt, delivery)
}
