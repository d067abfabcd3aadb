package fsm

import (
	"fmt"

	"raftbus/fsm/codec"
)

// A command that a replica cannot decode stops that replica, and again at each restart. So nothing is
// proposed before it has been decoded in full: once on the node that made it, and again on the leader.

// CheckCommand reports why a machine at this version could not apply what AppendCommand made.
// The error is an *Error, worded for users, if the command only needs a later version.
func CheckCommand(encoded []byte, version uint32) error { return checkCommands(encoded, 1, version) }

func checkCommands(encoded []byte, count uint64, version uint32) error {
	c := codec.Decoder(encoded)
	for range count {
		command, err := decodeCommand(c, version)
		if err != nil {
			return err
		}
		if raise, isRaise := command.(*RaiseVersion); isRaise && raise.To > SupportedVersion {
			return fmt.Errorf("machine version %d: %w", raise.To, ErrNewerFormat)
		}
	}
	return c.Finish()
}

// CheckBatches is CheckCommand for every command in what AppendBatch made. It returns their number.
func CheckBatches(batches []byte, version uint32) (commands int, err error) {
	for c := codec.Decoder(batches); len(c.Buffer()) > 0; {
		var next batch
		next.code(c)
		if err := c.Err(); err != nil {
			return 0, err
		}
		if err := checkCommands(next.commands, next.count, version); err != nil {
			return 0, err
		}
		commands += int(next.count)
	}
	return commands, nil
}
