package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/cluster/wait"
)

// sender is one sending client. It outlives its connections.
type sender struct {
	*run
	index int
}

type pendingSend struct {
	stamp   stamp
	receipt amqp.SendReceipt
}

// send sends until sending ends or the link breaks, and then waits for the outcomes. A message
// without one is not sent again, so every duplicate is the broker's.
func (s *sender) send(sending, settling context.Context, l *link) error {
	window := make(chan struct{}, s.InFlight)
	pending := make(chan pendingSend, s.InFlight)
	outcomes := make(chan error, 1)
	go func() { outcomes <- s.awaitOutcomes(settling, pending, window) }()
	err := s.fillWindow(sending, l, pending, window)
	l.socket.flush()
	close(pending)
	if outcomeErr := <-outcomes; err == nil {
		return outcomeErr
	}
	return err
}

func (s *sender) fillWindow(ctx context.Context, l *link, pending chan<- pendingSend, window chan struct{}) error {
	message := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{nil}}
	for {
		if len(window) == cap(window) {
			l.socket.flush()
		}
		select {
		case window <- struct{}{}:
		case <-ctx.Done():
		}
		due, ok := s.awaitTurn(ctx, l)
		if !ok {
			return nil
		}
		stamp := stamp{sender: s.index, number: s.ledger.nextNumber(s.index), due: due}
		message.Data[0] = s.bodies.write(message.Data[0], stamp)
		l.socket.hold()
		receipt, err := l.sender.SendWithReceipt(ctx, message, nil)
		if err != nil {
			return s.unsent(ctx, err)
		}
		pending <- pendingSend{stamp: stamp, receipt: receipt}
	}
}

// unsent judges the failure of a send.
func (s *sender) unsent(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Condition == amqp.ErrCondMessageSizeExceeded {
		s.ledger.refused(refusal.Description)
		return fatalError{fmt.Errorf("--size %d is more than the queue takes: %s", s.Size, refusal.Description)}
	}
	if ctx.Err() != nil {
		s.ledger.withdrawn()
		return nil
	}
	return err
}

// awaitTurn waits until the next message is due. It returns false when the sending is over.
func (s *sender) awaitTurn(ctx context.Context, l *link) (due time.Duration, ok bool) {
	if ctx.Err() != nil {
		return 0, false
	}
	ticket := s.tickets.Add(1) - 1
	if s.Count > 0 && ticket >= s.Count {
		return 0, false
	}
	if s.Rate == 0 {
		return s.ledger.now(), true
	}
	due = time.Duration(float64(ticket) / float64(s.Rate) * float64(time.Second))
	if early := due - s.ledger.now(); early > 0 {
		l.socket.flush()
		if !wait.For(ctx, early) {
			return 0, false
		}
		// Oversleeping is this program's delay, not the broker's.
		due = s.ledger.now()
	}
	return due, true
}

func (s *sender) awaitOutcomes(ctx context.Context, pending <-chan pendingSend, window <-chan struct{}) (broken error) {
	for p := range pending {
		state, err := p.receipt.Wait(ctx)
		switch state := state.(type) {
		case nil:
			broken = err
		case *amqp.StateAccepted:
			s.ledger.acknowledged(p.stamp)
		case *amqp.StateRejected:
			s.ledger.refused(fmt.Sprint(state.Error))
		default:
			s.ledger.refused(fmt.Sprint(state))
		}
		<-window
	}
	return broken
}
