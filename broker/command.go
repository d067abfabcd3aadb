package broker

import (
	"context"
	"time"

	"raftbus/cluster"
	"raftbus/fsm"
)

// reply wraps a client's callback for Stream.Submit, and counts the command as pending until then.
func (b *Broker) reply(done func(value any, err error)) func(fsm.Result, error) {
	b.pending.Add(1)
	return func(result fsm.Result, err error) {
		if err != nil {
			done(nil, AsError(err))
		} else {
			done(result.Value, b.counted(result.Err))
		}
		b.pending.Add(-1)
	}
}

// counted is plain for a refusal that the metrics may count.
func (b *Broker) counted(refusal *Error) error {
	if refusal.LacksMemory() {
		b.memoryRefusals.Add(1)
	}
	return plain(refusal)
}

// guarded has the guard admit a command, and wraps its callback. If that gives nil, done has had the refusal.
func (b *Broker) guarded(command fsm.Command, done func(any, error)) func(any, error) {
	finished, refusal := b.guard.admit(command)
	switch {
	case refusal != nil:
		done(nil, b.counted(refusal))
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

func (b *Broker) do(ctx context.Context, stream *cluster.Stream, command fsm.Command) (any, error) {
	return await(ctx, func(done func(any, error)) {
		if done = b.guarded(command, done); done != nil {
			stream.Submit(command, b.reply(done))
		}
	})
}

// as gives a command's answer the type that the command documents.
func as[T any](value any, err error) (T, error) {
	typed, _ := value.(T)
	return typed, err
}

func (b *Broker) barrier(ctx context.Context) error {
	if err := b.cluster.Barrier(ctx); err != nil {
		return AsError(err)
	}
	return nil
}

// pause waits a moment before another look, and reports false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(10 * time.Millisecond):
		return true
	case <-ctx.Done():
		return false
	}
}

// admitSend refuses new messages while a disk is nearly full, or the secondary region is too far behind.
func (b *Broker) admitSend() *Error {
	if full := b.cluster.RoomForSends(); full != nil {
		return full
	}
	if err := b.cluster.Throttled(); err != nil {
		return fsm.Errorf(Busy, "The request was throttled, since %v. Wait and try again.", err)
	}
	return nil
}
