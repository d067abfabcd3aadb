package model

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"
)

// Availability is whether a receiver could get a message now, and if not, why. State differs from it: it is what
// Service Bus tells the SDKs, which knows no lock and stays StateScheduled after the message's time has come.
type Availability uint8

// The availabilities of a message.
const (
	Available Availability = iota
	Locked
	Deferred
	Scheduled
	// Retrying is waiting out a retry backoff.
	Retrying
	InArchive
)

// StateNames are the words for where a message stands, as users read and type them. Availability is the index.
var StateNames = []string{"active", "locked", "deferred", "scheduled", "retrying", "archived"}

// StateName is one of StateNames.
func (e *Envelope) StateName() string { return StateNames[e.Availability] }

// ETag tells a stored message from any other that has its sequence number, and from itself with other properties.
func (e *Envelope) ETag() string {
	// The time tells apart the messages that get one blob's number before and after a restore.
	var facts []byte
	for _, fact := range [...]uint64{uint64(e.Blob), uint64(e.Patch), uint64(e.EnqueuedAt)} {
		facts = binary.BigEndian.AppendUint64(facts, fact)
	}
	hash := fnv.New64a()
	_, _ = hash.Write(facts) // A hash takes any bytes.
	return strconv.FormatUint(hash.Sum64(), 36)
}
