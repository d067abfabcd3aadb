package fsm

import (
	"fmt"
	"strconv"

	"raftbus/fsm/codec"
)

// supportedVersion is text so that a test can link a later release, with -ldflags "-X raftbus/fsm.supportedVersion=2".
var supportedVersion = "1"

// SupportedVersion is the highest machine version that this build can apply. Any change to what an
// entry does, or to a stored or sent format, needs a new version and a branch on Machine.Version.
var SupportedVersion = func() uint32 {
	version, err := strconv.ParseUint(supportedVersion, 10, 32)
	if err != nil {
		panic(err)
	}
	return uint32(version)
}()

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
