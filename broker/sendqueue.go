package broker

import (
	"bytes"
	"sync"

	"raftbus/cluster/memory/scratch"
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
	// buffer, unless nil, is the scratch memory that the payloads lie in.
	buffer []byte
}

// submit takes over the scratch buffer that the payloads lie in, and gives it back once the stream has copied them.
func (q *sendQueue) submit(command *fsm.Send, buffer []byte, large bool, done func(any, error)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !large && len(q.backlog) == 0 {
		q.submitter.group.Stream().SubmitBulk(command, q.submitter.reply(done))
		scratch.Put(buffer)
		return
	}
	// The budget counts only the payloads, so while they wait they must not keep much more memory than they fill.
	if size := cost(command.Messages); cap(buffer) > size+size/4 {
		for i := range command.Messages {
			command.Messages[i].Inline = bytes.Clone(command.Messages[i].Inline)
		}
		scratch.Put(buffer)
		buffer = nil
	}
	q.backlog = append(q.backlog, queuedSend{command, done, buffer})
	if len(q.backlog) == 1 {
		go q.workOff(q.backlog[0])
	}
}

func (q *sendQueue) workOff(next queuedSend) {
	for more := true; more; {
		q.submitter.submitStaged(q.submitter.group.Stream(), next.command, pointersTo(next.command.Messages), next.done)
		scratch.Put(next.buffer)
		q.mu.Lock()
		q.backlog[0], q.backlog = queuedSend{}, q.backlog[1:]
		more = len(q.backlog) > 0
		if more {
			next = q.backlog[0]
		}
		q.mu.Unlock()
	}
}
