//go:build overload

package overload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"raftbus/cluster/wait"
	"raftbus/test/faults/lean"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const bystanderQueue = "bystander"

// bystander sends, receives and completes one message after another, on a queue of its own. It repeats nothing.
type bystander struct {
	conn             *lean.Conn
	sender, receiver *lean.Link
	arrived          []uint32
	// longestPause is its longest wait for a send with its delivery, or for a completion.
	longestPause time.Duration
}

// beside runs work while a bystander uses the node, and returns the bystander's longest pause. It calls failed at its first error.
func beside(ctx context.Context, address, key string, work func(), failed func(error)) (longestPause time.Duration, err error) {
	b := new(bystander)
	if b.conn, err = lean.Dial(ctx, address, harness.KeyName, key); err != nil {
		return 0, err
	}
	defer b.conn.Close()
	b.sender = b.conn.Sender(bystanderQueue)
	b.receiver = b.conn.Receiver(lean.Source{Address: bystanderQueue}, func(id uint32, _ []byte) { b.arrived = append(b.arrived, id) })
	if err := b.conn.Attached(); err != nil {
		return 0, err
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		err := b.roundTrip()
		for err == nil && wait.For(working, 2*time.Millisecond) {
			err = b.roundTrip()
		}
		if err != nil {
			failed(fmt.Errorf("the bystander failed: %w", err))
		}
		ended <- err
	}()
	work()
	stop()
	err = <-ended
	return b.longestPause, err
}

func (b *bystander) roundTrip() (refusal error) {
	check := func(answer lean.Answer) {
		if answer.Outcome != wire.Accepted {
			refusal = errors.New(answer.Description())
		}
	}
	b.arrived = b.arrived[:0]
	b.receiver.SetCredit(1)
	b.sender.Send(amqptest.Encode(amqptest.Described{Descriptor: wire.Data, Value: []byte("hello")}), 0, nil, check)
	if err := b.await(func() bool { return refusal != nil || b.conn.Idle() && len(b.arrived) > 0 }); err != nil || refusal != nil {
		return errors.Join(err, refusal)
	}
	b.conn.Settle(b.arrived[0], amqptest.Encode(amqptest.Composite(wire.Accepted)), check)
	err := b.await(b.conn.Idle)
	return errors.Join(err, refusal)
}

func (b *bystander) await(done func() bool) error {
	started := time.Now()
	err := b.conn.Await(done)
	b.longestPause = max(b.longestPause, time.Since(started))
	return err
}
