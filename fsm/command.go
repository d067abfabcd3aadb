package fsm

import (
	"fmt"
	"reflect"

	"raftbus/fsm/codec"
)

// Command is one action on the machine. Each is a pointer to a struct of this package.
type Command interface {
	code(c *codec.Coder)
	// apply stores and removes no message of the command's own if it refuses, though it may count the
	// refusal or expire a message that it met. from is nil for a command outside any stream.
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

// commandLayout is one stored form of a command, and the machine version that brought it.
type commandLayout struct {
	make    func() Command
	version uint32
}

// commandLayouts is indexed by the tag that stands for a command in the log. Only ever add to it. The
// layout behind a tag never changes: a command that gains a field gets a second row, with a new tag.
var commandLayouts = [...]commandLayout{
	0:  {maker[Noop], Version1},
	1:  {maker[Register], Version1},
	2:  {maker[Suspend], Version1},
	3:  {maker[EndLease], Version1},
	4:  {maker[SetClusterValue], Version1},
	5:  {maker[Initialize], Version1},
	6:  {maker[SetAccessRules], Version1},
	7:  {maker[CreateEntity], Version1},
	8:  {maker[UpdateEntity], Version1},
	9:  {maker[DeleteEntity], Version1},
	10: {maker[PutRule], Version1},
	11: {maker[DeleteRule], Version1},
	12: {maker[Touch], Version1},
	13: {maker[Send], Version1},
	14: {maker[Stage], Version1},
	15: {maker[Unstage], Version1},
	16: {maker[CancelScheduled], Version1},
	17: {maker[Attach], Version1},
	18: {maker[Credit], Version1},
	19: {maker[Recall], Version1},
	20: {maker[Detach], Version1},
	21: {maker[Settle], Version1},
	22: {maker[RenewLocks], Version1},
	23: {maker[ReceiveDeferred], Version1},
	24: {maker[RenewSession], Version1},
	25: {maker[SetSessionState], Version1},
	26: {maker[Transaction], Version1},
	27: {maker[Sweep], Version1},
	28: {maker[NewGeneration], Version1},
	29: {maker[ReleaseHold], Version1},
	30: {maker[RaiseVersion], Version1},
	31: {maker[Reserve], Version1},
	32: {maker[Place], Version1},

	33: {maker[SetMemoryBudget], Version2},
	34: {maker[SetDiskFull], Version2},
}

// commandTags lists the tags of each command, oldest first.
var commandTags = func() map[reflect.Type][]byte {
	tags := make(map[reflect.Type][]byte, len(commandLayouts))
	for tag, layout := range commandLayouts {
		kind := reflect.TypeOf(layout.make())
		tags[kind] = append(tags[kind], byte(tag))
	}
	return tags
}()

// AppendCommand appends a command in the form that AppendBatch takes. It picks the oldest layout that
// holds the command's values, so a command that uses nothing new can be read by earlier releases.
func AppendCommand(buffer []byte, command Command) []byte {
	for _, tag := range commandTags[reflect.TypeOf(command)] {
		c := codec.Encoder(append(buffer, tag))
		c.SetVersion(commandLayouts[tag].version)
		command.code(c)
		if c.Needed() <= c.Version() {
			return c.Buffer()
		}
	}
	panic(fmt.Sprintf("no row of commandLayouts holds this %T", command))
}

// decodeCommand reads one command, which the machine version must have.
func decodeCommand(c *codec.Coder, version uint32) (Command, error) {
	var tag uint8
	codec.Uint(c, &tag)
	if int(tag) >= len(commandLayouts) {
		return nil, fmt.Errorf("command %d: %w", tag, ErrNewerFormat)
	}
	layout := commandLayouts[tag]
	if layout.version > version {
		return nil, NeedsFinalize("This request")
	}
	command := layout.make()
	c.SetVersion(layout.version)
	command.code(c)
	return command, c.Err()
}

// Noop does nothing. Once its node has applied it, that node has applied everything before it.
type Noop struct{}

func (*Noop) code(*codec.Coder)             {}
func (*Noop) apply(*Machine, *lease) Result { return Result{} }
