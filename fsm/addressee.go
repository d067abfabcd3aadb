package fsm

import "raftbus/fsm/model"

// Addressee is the entity that a command is for, or else the receiver, if the command names only that.
// Both are zero for a command that is for neither. A node uses it to let entities take turns.
func Addressee(command Command) (model.EntityID, ReceiverID) {
	switch c := command.(type) {
	case *Send:
		return c.Entity, 0
	case *Settle:
		return c.Queue.Entity, 0
	case *Credit:
		return 0, c.Receiver
	case *Recall:
		return 0, c.Receiver
	case *Detach:
		return 0, c.Receiver
	case *SetSessionState:
		return 0, c.Receiver
	case *Pick:
		return c.Queue.Entity, 0
	case *Pass:
		return c.Queue.Entity, 0
	case *RenewLocks:
		return c.Queue.Entity, 0
	case *ReceiveDeferred:
		return c.Queue.Entity, 0
	case *CancelScheduled:
		return c.Entity, 0
	case *Sweep:
		return c.Queue.Entity, 0
	case *Resubmit:
		return c.Entity, 0
	case *Place:
		return c.Queue.Entity, 0
	case *Transaction:
		return c.addressee()
	default:
		return 0, 0
	}
}

func (t *Transaction) addressee() (model.EntityID, ReceiverID) {
	switch {
	case len(t.Sends) > 0:
		return Addressee(&t.Sends[0])
	case len(t.Settles) > 0:
		return Addressee(&t.Settles[0])
	case len(t.States) > 0:
		return Addressee(&t.States[0])
	case len(t.Cancels) > 0:
		return Addressee(&t.Cancels[0])
	default:
		return 0, 0
	}
}
