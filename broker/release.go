package broker

import (
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// maxTakenBack bounds the messages of a session that a receiver remembers having taken back.
const maxTakenBack = 1 << 16

// errTakenBack is no MessageLockLost, since in a session Go's SDK retries that and then reports success.
var errTakenBack = model.Errorf(model.NotAllowed, "The lock on this message has ended, because the receiver released an earlier message "+
	"of the session. Both are delivered again, in order.")

// settleInSession submits a settlement of a session's message.
//
// Go's SDK releases what arrives between two receives, one message at a time, and a receive that interrupts it
// gets the later ones. So that those cannot be completed first, a release takes them back too.
func (f *flow) settleInSession(command *fsm.Settle, done func(fsm.Result, error)) {
	f.mu.Lock()
	if _, takenBack := f.takenBack[command.Token]; takenBack {
		delete(f.takenBack, command.Token)
		f.mu.Unlock()
		if command.Disposition == model.Release {
			done(fsm.Result{}, nil)
		} else {
			done(fsm.Result{Err: errTakenBack}, nil)
		}
		return
	}
	defer f.mu.Unlock()
	if command.Disposition != model.Release || f.stopped {
		f.broker.group.Stream().Submit(command, done)
		return
	}
	var later []model.LockToken
	f.broker.group.View(func(m *fsm.Machine) { later = m.LaterLocks(f.stream.Epoch(), f.id, command.Token, f.grants.used) })
	// Without credit in the machine, nothing is granted again until all are back.
	f.recall()
	f.stream.Submit(command, done)
	for _, token := range later {
		f.takeBack(*command, token)
	}
	f.ask()
}

// takeBack needs the lock.
func (f *flow) takeBack(release fsm.Settle, token model.LockToken) {
	if _, already := f.takenBack[token]; already {
		return
	}
	if f.takenBack == nil || len(f.takenBack) >= maxTakenBack {
		f.takenBack = map[model.LockToken]struct{}{}
	}
	f.takenBack[token] = struct{}{}
	release.Token, release.Modify = token, nil
	f.stream.Submit(&release, func(result fsm.Result, _ error) {
		if result.Err != nil {
			// The client's own settlement was already on its way.
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.takenBack, token)
		}
	})
}
