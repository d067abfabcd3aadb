package fsm

import (
	"fmt"
	"reflect"

	"raftbus/fsm/codec"
)

// Command is one action on the machine. Each is a pointer to a struct of this package.
type Command interface {
	code(c *codec.Coder)
	// apply changes nothing if it refuses. from is nil for a command outside any stream.
	apply(m *Machine, from *lease) Result
}

// Result is the answer to a command. Each command says what its Value is.
type Result struct {
	Err   *Error
	Value any
}

func refuse(err *Error) Result { return Result{Err: err} }

func maker[T any, P interface {
	*T
	Command
}]() Command {
	return P(new(T))
}

// commandMakers is indexed by the byte that stands for a command in the log. Only ever add to it.
var commandMakers = [...]func() Command{
	0:  maker[Noop],
	1:  maker[Register],
	2:  maker[Suspend],
	3:  maker[EndLease],
	4:  maker[SetClusterValue],
	5:  maker[Initialize],
	6:  maker[SetAccessRules],
	7:  maker[CreateEntity],
	8:  maker[UpdateEntity],
	9:  maker[DeleteEntity],
	10: maker[PutRule],
	11: maker[DeleteRule],
	12: maker[Touch],
	13: maker[Send],
	14: maker[Stage],
	15: maker[Unstage],
	16: maker[CancelScheduled],
	17: maker[Attach],
	18: maker[Credit],
	19: maker[Recall],
	20: maker[Detach],
	21: maker[Settle],
	22: maker[RenewLocks],
	23: maker[ReceiveDeferred],
	24: maker[RenewSession],
	25: maker[SetSessionState],
	26: maker[Transaction],
	27: maker[Sweep],
	28: maker[NewGeneration],
	29: maker[ReleaseHold],
	30: maker[RaiseVersion],
	31: maker[Reserve],
	32: maker[Place],
}

var commandTags = func() map[reflect.Type]byte {
	tags := make(map[reflect.Type]byte, len(commandMakers))
	for tag, makeCommand := range commandMakers {
		tags[reflect.TypeOf(makeCommand())] = byte(tag)
	}
	return tags
}()

// AppendCommand appends a command in the form that AppendBatch takes.
func AppendCommand(buffer []byte, command Command) []byte {
	c := codec.Encoder(append(buffer, commandTags[reflect.TypeOf(command)]))
	command.code(c)
	return c.Buffer()
}

func decodeCommand(c *codec.Coder) (Command, error) {
	var tag uint8
	codec.Uint(c, &tag)
	if int(tag) >= len(commandMakers) {
		return nil, fmt.Errorf("command %d: %w", tag, ErrNewerFormat)
	}
	command := commandMakers[tag]()
	command.code(c)
	return command, c.Err()
}

// Noop does nothing. Once its node has applied it, that node has applied everything before it.
type Noop struct{}

func (*Noop) code(*codec.Coder)             {}
func (*Noop) apply(*Machine, *lease) Result { return Result{} }
