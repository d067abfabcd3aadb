package group

import (
	"slices"
	"sync"
	"sync/atomic"

	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// Observer hears what the log does. Its methods never run at the same time as each other or as a
// command's callback. They may call Submit and View, and must not wait for the cluster.
type Observer interface {
	// Applied is called for every entry, in log order, after its bodies are stored and its commands'
	// callbacks have run. The stream is the current one. A restart repeats entries, and a snapshot install skips some.
	// The effects and their lists are used again for the next entry, so whatever is kept must be copied.
	Applied(s *Stream, effects *fsm.Effects)
	// StreamEnded is called after the stream's pending commands have failed.
	StreamEnded(s *Stream)
}

// streams keeps the node's current stream, replaces one that ends, and tells callers and observers what each entry did.
type streams struct {
	env host.Env
	// node is this node's id.
	node    string
	version func() uint32
	// unavailable is the error for commands whose outcome is unknown.
	unavailable func() error

	current atomic.Pointer[Stream]
	// unsent wakes whoever carries the stream to the leader.
	unsent wait.Signal
	// announcing keeps callbacks in order. No method that a callback may use takes it.
	announcing sync.Mutex
	observers  []Observer
}

func newStreams(env host.Env, node string, version func() uint32, unavailable func() error) *streams {
	s := &streams{env: env, node: node, version: version, unavailable: unavailable, unsent: wait.NewSignal()}
	s.current.Store(newStream(s.unsent, version))
	return s
}

func (s *streams) observe(observer Observer) {
	s.announcing.Lock()
	defer s.announcing.Unlock()
	s.observers = append(s.observers, observer)
}

// announce passes an entry's effects on. If the entry registers the current stream, it calls registered first.
func (s *streams) announce(effects *fsm.Effects, registered func()) error {
	s.announcing.Lock()
	defer s.announcing.Unlock()
	stream := s.current.Load()
	for _, registration := range effects.Registered {
		if stream.adopt(registration) {
			registered()
		}
	}
	stream.noteEntry(effects)
	if err := stream.complete(effects.Outcomes); err != nil {
		return err
	}
	for _, observer := range s.observers {
		observer.Applied(stream, effects)
	}
	if epoch := stream.Epoch(); epoch != 0 && slices.Contains(effects.Ended, epoch) {
		s.replace(stream, "its lease ended")
	}
	return nil
}

// end ends a stream, unless it has ended already.
func (s *streams) end(stream *Stream, reason string) {
	s.announcing.Lock()
	defer s.announcing.Unlock()
	s.replace(stream, reason)
}

// replace is end for a caller that has the announcing lock.
func (s *streams) replace(stream *Stream, reason string) {
	if !s.env.Life.Stopping() && s.current.Load() == stream {
		if stream.Epoch() != 0 {
			s.env.Log.Warn("this node is registering again, and its clients must reopen their links", "reason", reason)
		}
		s.current.Store(newStream(s.unsent, s.version))
		s.unsent.Raise()
	}
	abandoned, endedBefore := stream.abandon()
	if endedBefore {
		return
	}
	for _, item := range abandoned {
		item.fail(s.unavailable())
	}
	for _, observer := range s.observers {
		observer.StreamEnded(stream)
	}
}
