package group

import (
	"raftbus/cluster/memory/scratch"
	"raftbus/fsm"
)

// cursor is how far one connection to a leader has carried the node's stream. A new connection
// starts again from the first command that has not been applied here.
type cursor struct {
	streams     *streams
	stream      *Stream
	registering bool
	sent        uint64
	commands    [][]byte
	// more is set when the last batch was cut short.
	more bool
}

// next returns the next batch, or nil if there is nothing to send. The caller may give it to scratch.Put.
func (r *cursor) next() []byte {
	if current := r.streams.current.Load(); current != r.stream {
		r.stream, r.registering, r.sent = current, false, 0
		// A new term or a broken connection suspends the node's credit until it is heard from.
		current.Submit(&fsm.Noop{}, nil)
	}
	s := r.stream
	epoch := s.Epoch()
	if epoch == 0 {
		if r.registering {
			return nil
		}
		r.registering = true
		return Unnumbered(nil, &fsm.Register{Node: r.streams.node, Nonce: s.nonce})
	}
	// The lock covers the copying too, since a command's memory is used again once it has been applied.
	s.mutex.Lock()
	defer s.mutex.Unlock()
	first := max(r.sent, s.applied) + 1
	// A stream that has ended has dropped the commands that were sent, too.
	unsent := s.numbered[min(first-1-s.applied, uint64(len(s.numbered))):]
	count, size := 0, 0
	r.commands = r.commands[:0]
	for count < min(len(unsent), batchCommands) && size < batchBytes {
		r.commands = append(r.commands, unsent[count].encoded)
		size += len(unsent[count].encoded)
		count++
	}
	defer clear(r.commands)
	r.sent, r.more = first-1+uint64(count), count < len(unsent)
	if count == 0 {
		return nil
	}
	return fsm.AppendBatch(scratch.Get(size+fsm.BatchOverhead), epoch, first, count, r.commands...)
}
