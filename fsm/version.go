package fsm

import (
	"fmt"

	"raftbus/fsm/codec"
)

// SupportedVersion is the highest machine version that this build can apply.
// Any change to what an entry does needs a new version, and a branch on Machine.version.
const SupportedVersion = 1

// Version is the machine version in force.
func (m *Machine) Version() uint32 { return m.version }

// RaiseVersion moves to a later machine version. Propose it only once every member supports that version.
type RaiseVersion struct{ To uint32 }

func (r *RaiseVersion) code(c *codec.Coder) { codec.Uint(c, &r.To) }

func (r *RaiseVersion) apply(m *Machine, _ *lease) Result {
	if r.To > SupportedVersion {
		m.fail(fmt.Errorf("machine version %d: %w", r.To, ErrNewerFormat))
	}
	m.version = max(m.version, r.To)
	return Result{}
}
