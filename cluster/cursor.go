package cluster

import "raftbus/fsm"

// cursor is how far one connection to a leader has carried the node's stream. A new connection
// starts again from the first command that has not been applied here.
type cursor struct {
	cluster     *Cluster
	stream      *Stream
	registering bool
	sent        uint64
	commands    []byte
	// more is set when the last batch was cut short.
	more bool
}

// next appends the next batch to buffer, or returns nil if there is nothing to send.
func (r *cursor) next(buffer []byte) []byte {
	if current := r.cluster.Stream(); current != r.stream {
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
		return unnumbered(buffer, &fsm.Register{Node: r.cluster.NodeID(), Nonce: s.nonce})
	}
	s.mutex.Lock()
	first := max(r.sent, s.applied) + 1
	r.sent, r.commands = first-1, r.commands[:0]
	for ; r.sent-s.applied < uint64(len(s.numbered)) && len(r.commands) < batchBytes && r.sent+1-first < batchCommands; r.sent++ {
		r.commands = append(r.commands, s.numbered[r.sent-s.applied].encoded...)
	}
	r.more = r.sent-s.applied < uint64(len(s.numbered))
	s.mutex.Unlock()
	if r.sent < first {
		return nil
	}
	return fsm.AppendBatch(buffer, epoch, first, int(r.sent-first+1), r.commands)
}
