package fsm

import (
	"errors"
	"fmt"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

// The machine versions. Replicas of different releases must compute the same state from one log, so any
// change to what an entry does, or to what is stored or sent, takes effect only from a new version on.
const (
	// Version1 applies each command whole, in the entry that carries it.
	Version1 uint32 = 1
	// Version2 bounds the work of an entry and the memory of the state, and counts changed properties in sizes.
	Version2 uint32 = 2

	// SupportedVersion is the highest that this build can apply.
	SupportedVersion = Version2
)

// ErrNewerFormat reports an entry or snapshot that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer release of raftbus")

// ErrUnsupportedVersion is the ErrNewerFormat of a log in which a later release has finalized its upgrade.
// No release writes a command that the version in force lacks, so any other failure to decode is a fault.
var ErrUnsupportedVersion = fmt.Errorf("%w", ErrNewerFormat)

// NeedsFinalize refuses a feature that the machine version in force does not have.
func NeedsFinalize(feature string) *model.Error {
	return model.Errorf(model.NotAllowed, "%s needs a newer machine version than this cluster has in force. "+
		"Upgrade every node, and then run `raftbus upgrade finalize`.", feature)
}

// Version is the machine version in force.
func (m *Machine) Version() uint32 { return m.version }

// RaiseVersion moves to a later machine version. Propose it only once every member supports that version.
type RaiseVersion struct{ To uint32 }

func (r *RaiseVersion) code(c *codec.Coder) { codec.Uint(c, &r.To) }

func (r *RaiseVersion) apply(m *Machine, _ *lease) Result {
	if r.To > SupportedVersion {
		m.fail(fmt.Errorf("machine version %d: %w", r.To, ErrUnsupportedVersion))
		return Result{}
	}
	if r.To > m.version {
		m.version = r.To
		m.beginPhase(commandPhaseWork)
	}
	return Result{}
}
