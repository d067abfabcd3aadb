package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// submitter takes clients' commands into the log, and brings their answers back.
type submitter struct {
	group Group
	guard *version1Guard
	// pending counts the commands that clients wait for.
	pending atomic.Int64
	// memoryRefusals counts the requests that were refused for lack of memory.
	memoryRefusals atomic.Int64
	lastUpload     atomic.Uint64
}

// reply wraps a client's callback for Stream.Submit, and counts the command as pending until then.
func (s *submitter) reply(done func(value any, err error)) func(fsm.Result, error) {
	s.pending.Add(1)
	return func(result fsm.Result, err error) {
		if err != nil {
			done(nil, AsError(err))
		} else {
			done(result.Value, s.counted(result.Err))
		}
		s.pending.Add(-1)
	}
}

// counted is plain for a refusal that the metrics may count.
func (s *submitter) counted(refusal *Error) error {
	if refusal.LacksMemory() {
		s.memoryRefusals.Add(1)
	}
	return plain(refusal)
}

// guarded has the guard admit a command, and wraps its callback. If that gives nil, done has had the refusal.
func (s *submitter) guarded(command fsm.Command, done func(any, error)) func(any, error) {
	finished, refusal := s.guard.admit(command)
	switch {
	case refusal != nil:
		done(nil, s.counted(refusal))
		return nil
	case finished == nil:
		return done
	}
	return func(value any, err error) {
		finished()
		done(value, err)
	}
}

// await starts an operation and waits for its callback.
func await(ctx context.Context, start func(done func(any, error))) (any, error) {
	type answer struct {
		value any
		err   error
	}
	answers := make(chan answer, 1)
	start(func(value any, err error) { answers <- answer{value, err} })
	select {
	case a := <-answers:
		return a.value, a.err
	case <-ctx.Done():
		return nil, errTimedOut
	}
}

// do waits for a command's answer.
func (s *submitter) do(ctx context.Context, command fsm.Command) (any, error) {
	return s.doOn(ctx, s.group.Stream(), command)
}

// doOn is do for a command that belongs to one stream.
func (s *submitter) doOn(ctx context.Context, stream Stream, command fsm.Command) (any, error) {
	return await(ctx, func(done func(any, error)) { s.submit(stream, command, done) })
}

// submit calls done once, with the command's answer or the guard's refusal.
func (s *submitter) submit(stream Stream, command fsm.Command, done func(any, error)) {
	if done = s.guarded(command, done); done != nil {
		stream.Submit(command, s.reply(done))
	}
}

// as gives a command's answer the type that the command documents.
func as[T any](value any, err error) (T, error) {
	typed, _ := value.(T)
	return typed, err
}

// admitSend refuses new messages while a disk is nearly full, or the secondary region is too far behind.
func (s *submitter) admitSend() *Error {
	if full := s.group.RoomForSends(); full != nil {
		return full
	}
	if err := s.group.Throttled(); err != nil {
		return model.Errorf(Busy, "The request was throttled, since %v. Wait and try again.", err)
	}
	return nil
}

// persist repeats a command that is safe to repeat until the cluster answers.
func (s *submitter) persist(ctx context.Context, command fsm.Command) (any, error) {
	for {
		value, err := s.do(ctx, command)
		if !errors.Is(err, errUnavailable) && !errors.Is(err, errBusyApplying) {
			return value, err
		}
		if !pause(ctx) {
			return nil, errUnavailable
		}
	}
}

// pause waits a moment before another look, and reports false if ctx ends first.
func pause(ctx context.Context) bool { return wait.For(ctx, 10*time.Millisecond) }
