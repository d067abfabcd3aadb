package fsm

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Limits of Service Bus that only the machine checks. Package model has the others.
const (
	maxReceivers = 5_000
	maxHops      = 4
)

// Limits of raftbus's own.
const (
	maxNamespaceAccessRules = 1_000
	// maxPatchBytes leaves room to dead-letter a message whose properties were already at their limit.
	maxPatchBytes = 2 * model.MaxPropertiesBytes
	// maxCopiesPerSend bounds what topics make of one send or transaction.
	// A copy with properties of its own counts once more for every bytesPerCopy of them.
	maxCopiesPerSend, bytesPerCopy = 1_000_000, 256
	// maxRuleWorkPerSend bounds the work of filters and actions on it, well within the time after which SDKs send again.
	maxRuleWorkPerSend = 10_000_000_000
)

// Bounds on the work of one entry, in steps of about one message each.
const (
	timerStepsPerEntry    = 2048
	leastTimerSteps       = 64
	dispatchStepsPerEntry = 16384
	dispatchStepsPerQueue = 4096
	sweepStepsPerCommand  = 1024
	reapStepsPerTimer     = 1024
)

// electionGrace is how long no lock expires after a leader change, so that resent settlements land first.
const electionGrace = 2 * message.Second
