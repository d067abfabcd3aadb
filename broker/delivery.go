package broker

import (
	"errors"
	"fmt"

	"raftbus/cluster"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// Delivery is a message as a receiver or a peek gets it. Its Body and Passthrough must not be changed.
// Properties.TimeToLive is as sent; Envelope.ExpiresAt is what holds.
type Delivery struct {
	message.Message
	fsm.Envelope
}

// errGone reports a message that was removed or changed between the look at the state and the read of its bytes.
var errGone = errors.New("the message is gone")

// bodyStore is a running node's, or a stopped one's.
type bodyStore interface {
	ReadPart(blob fsm.BlobID, part uint32) ([]byte, error)
}

func readBlob(store bodyStore, blob fsm.BlobID, size uint32, parts int) ([]byte, error) {
	var whole []byte
	for part := range uint32(parts) {
		data, err := store.ReadPart(blob, part)
		switch {
		case errors.Is(err, cluster.ErrNoBlob):
			return nil, errGone
		case err != nil:
			return nil, fmt.Errorf("read a stored message: %w", err)
		case parts == 1:
			return data, nil
		case whole == nil:
			whole = make([]byte, 0, size)
		}
		whole = append(whole, data...)
	}
	return whole, nil
}

// load reads a message. Without its body, only the first part is read.
func (b *Broker) load(envelope *fsm.Envelope, withBody bool, into *Delivery) error {
	return loadFrom(b.cluster, envelope, withBody, into)
}

// ReadStopped reads a message of a stopped node.
func ReadStopped(node *cluster.Stopped, envelope *fsm.Envelope) (*Delivery, error) {
	delivery := new(Delivery)
	return delivery, loadFrom(node, envelope, true, delivery)
}

func loadFrom(store bodyStore, envelope *fsm.Envelope, withBody bool, into *Delivery) error {
	parts := 1
	if withBody {
		parts = fsm.PartCount(envelope.Size)
	}
	stored, err := readBlob(store, envelope.Blob, envelope.Size, parts)
	if err != nil {
		return err
	}
	if err := message.Decode(stored, &into.Message); err != nil {
		return fmt.Errorf("decode message %d: %w", envelope.Sequence, err)
	}
	if !withBody {
		into.Format, into.Body = message.Bytes, nil
	}
	if envelope.Patch != 0 {
		if stored, err = readBlob(store, envelope.Patch, 0, 1); err != nil {
			return err
		}
		patched, err := message.DecodeProperties(stored)
		if err != nil {
			return fmt.Errorf("decode the properties of message %d: %w", envelope.Sequence, err)
		}
		into.Properties = *patched
	}
	into.Envelope = *envelope
	envelope.Explain(&into.Properties)
	return nil
}
