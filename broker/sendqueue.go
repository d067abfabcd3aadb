package broker

import (
	"bytes"
	"sync"

	"raftbus/fsm"
)

// sendQueue keeps one sender's sends in order. A large one is staged in parts, and a small one would otherwise overtake it.
type sendQueue struct {
	submitter *submitter

	mu sync.Mutex
	// backlog holds sends behind a large one that is being staged, and that one first.
	backlog []queuedSend
}

type queuedSend struct {
	command *fsm.Send
	done    func(any, error)
}

// submit keeps no reference to a payload that could lie in one of the encodeBuffers.
func (q *sendQueue) submit(command *fsm.Send, large bool, done func(any, error)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !large && len(q.backlog) == 0 {
		q.submitter.group.Stream().SubmitBulk(command, q.submitter.reply(done))
		return
	}
	for i := range command.Messages {
		if payload := &command.Messages[i]; len(payload.Inline) <= encodeBufferBytes {
			payload.Inline = bytes.Clone(payload.Inline)
		}
	}
	q.backlog = append(q.backlog, queuedSend{command, done})
	if len(q.backlog) == 1 {
		go q.workOff(q.backlog[0])
	}
}

func (q *sendQueue) workOff(next queuedSend) {
	for more := true; more; {
		q.submitter.submitStaged(q.submitter.group.Stream(), next.command, pointersTo(next.command.Messages), next.done)
		q.mu.Lock()
		q.backlog[0], q.backlog = queuedSend{}, q.backlog[1:]
		more = len(q.backlog) > 0
		if more {
			next = q.backlog[0]
		}
		q.mu.Unlock()
	}
}
