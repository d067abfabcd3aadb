package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/model"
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
	Err   *model.Error
	Value any
	// rest is what is left to do, if the command has used up its share of the entry. The result is then not final.
	rest Command
}

func refuse(err *model.Error) Result { return Result{Err: err} }

// restUnless is the result of a step that has nothing to report but whether there is more to do.
func restUnless(done bool, rest Command) Result {
	if done {
		return Result{}
	}
	return Result{rest: rest}
}

// commandLayouts is indexed by the tag that stands for a command in the log. Only ever add to it. The
// layout behind a tag never changes: a command that gains a field gets a second row, with a new tag.
var commandLayouts = newLayouts([]layout{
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
	29: {maker[ResumeTimers], Version1},
	30: {maker[RaiseVersion], Version1},
	31: {maker[Reserve], Version1},
	32: {maker[Place], Version1},

	33: {maker[SetMemoryBudget], Version2},
	34: {maker[SetDiskFull], Version2},
	35: {maker[RewindTime], Version2},
	36: {maker[MarkCold], Version2},
	37: {maker[FinishFetch], Version2},
	38: {maker[CreateEntity], Version2},
	39: {maker[PutRule], Version2},
	40: {maker[Attach], Version2},
	41: {maker[Pick], Version2},
	42: {maker[Pass], Version2},
	43: {maker[SetAccessRules], Version2},
	44: {maker[ChangeAccess], Version2},
	45: {maker[Settle], Version2},
	46: {maker[Transaction], Version2},
	47: {maker[UseClientID], Version2},
	48: {maker[CreateTemporary], Version2},
	49: {maker[Subscribe], Version2},
	50: {maker[EndUse], Version2},
	51: {maker[Unsubscribe], Version2},
	52: {maker[SetSizeLimit], Version2},
	53: {maker[DeleteRule], Version2},
	54: {maker[UpdateEntity], Version2},
	55: {maker[Sweep], Version2},
	56: {maker[TrimArchives], Version2},
	57: {maker[Resubmit], Version2},
})

// AppendCommand appends a command in the form that AppendBatch takes. It picks the oldest layout that
// holds the command's values, so a command that uses nothing new can be read by earlier releases.
func AppendCommand(buffer []byte, command Command) []byte {
	return commandLayouts.append(buffer, command)
}

// Noop does nothing. Once its node has applied it, that node has applied everything before it.
type Noop struct{}

func (*Noop) code(*codec.Coder)             {}
func (*Noop) apply(*Machine, *lease) Result { return Result{} }
