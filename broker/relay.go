package broker

import (
	"context"
	"slices"
	"sync"

	"raftbus/fsm/model"
)

// MaxRelaySenders bounds the senders that a Relay keeps open.
const MaxRelaySenders = 32

// Relay keeps the senders of a link whose messages each name their own entity.
type Relay struct {
	mu     sync.Mutex
	closed bool
	// recent has the sender that was used last at its end.
	recent []relayed
	// queue is shared, so that a send cannot overtake a large one whose sender has been closed to make room.
	queue *sendQueue
}

type relayed struct {
	path   model.Path
	sender *Sender
}

// Find is nil unless the relay has a sender for the path that is still good: its entity is unchanged, and the right stands.
func (r *Relay) Find(path model.Path) *Sender {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.recent, func(known relayed) bool { return known.path == path })
	if at < 0 {
		return nil
	}
	found := r.recent[at]
	r.recent = slices.Delete(r.recent, at, at+1)
	if s := found.sender; s.Closed() || s.client.broker.reviewer.reasonBeforeUse(s, &s.reviewed) != nil {
		s.Close()
		return nil
	}
	r.recent = append(r.recent, found)
	return found.sender
}

// Open adds a sender for a path that Find does not have. It may wait.
//
// Only the first sender and a refusal wait for a barrier. The others go by this node's own state, as any open link does.
// A service that replies to thousands of temporary queues would otherwise stall its connection for a commit with each reply.
func (r *Relay) Open(ctx context.Context, c *Client, path model.Path) (s *Sender, err error) {
	if r.hasOpened() {
		s, _ = c.openSenderLocally(path)
	}
	if s == nil {
		s, err = c.OpenSender(ctx, path, SenderOptions{})
	}
	if err == nil {
		r.add(path, s)
	}
	return s, err
}

func (r *Relay) hasOpened() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue != nil
}

// add takes over a sender that has not sent yet, and closes the one that was used longest ago if there are too many.
func (r *Relay) add(path model.Path, s *Sender) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		s.Close()
		return
	}
	if r.queue == nil {
		r.queue = s.queue
	}
	s.queue = r.queue
	if len(r.recent) == MaxRelaySenders {
		r.recent[0].sender.Close()
		r.recent = slices.Delete(r.recent, 0, 1)
	}
	r.recent = append(r.recent, relayed{path, s})
}

// Close lets sends that are under way finish.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range r.recent {
		known.sender.Close()
	}
	r.recent, r.closed = nil, true
}
