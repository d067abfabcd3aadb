package host

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"raftbus/snapshots/durable"
)

// ErrStopped reports a node that was told to stop.
var ErrStopped = errors.New("the node has stopped")

// Lifetime is the time from a node's start to its stop or its first fatal error. It is safe for concurrent use.
type Lifetime struct {
	logger  *slog.Logger
	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	failure atomic.Pointer[error]
	failed  chan struct{}
}

func newLifetime(logger *slog.Logger) *Lifetime {
	l := &Lifetime{logger: logger, failed: make(chan struct{})}
	l.running, l.stop = context.WithCancel(context.Background())
	return l
}

// Context ends at Stop.
func (l *Lifetime) Context() context.Context { return l.running }

// Go runs each task on a goroutine of its own. A task must return when its context ends.
func (l *Lifetime) Go(tasks ...func(context.Context)) {
	for _, task := range tasks {
		l.tasks.Go(func() { task(l.running) })
	}
}

// Stop tells the tasks to end.
func (l *Lifetime) Stop() { l.stop() }

// Stopping reports whether Stop has been called.
func (l *Lifetime) Stopping() bool { return l.running.Err() != nil }

// Wait returns once every task has.
func (l *Lifetime) Wait() { l.tasks.Wait() }

// Fail is the one way out for every condition that the node cannot outlive. It never blocks.
// Only the first error counts, and none that follows Stop.
func (l *Lifetime) Fail(err error) {
	l.end(err, func() { l.logger.Error("the node must stop", "error", err) })
}

// End is Fail for an error that has been logged already.
func (l *Lifetime) End(err error) { l.end(err, func() {}) }

func (l *Lifetime) end(err error, report func()) {
	if !l.Stopping() && l.failure.CompareAndSwap(nil, &err) {
		report()
		close(l.failed)
	}
}

// FailOnDamage calls Fail if err reports damaged data, and says whether it does.
func (l *Lifetime) FailOnDamage(err error) bool {
	damage, damaged := errors.AsType[*durable.DamageError](err)
	if damaged {
		l.Fail(damage)
	}
	return damaged
}

// Failed is closed by Fail.
func (l *Lifetime) Failed() <-chan struct{} { return l.failed }

// Err is the fatal error, or nil.
func (l *Lifetime) Err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Live is nil until the node fails or stops.
func (l *Lifetime) Live() error {
	if err := l.Err(); err != nil {
		return err
	}
	if l.Stopping() {
		return ErrStopped
	}
	return nil
}
