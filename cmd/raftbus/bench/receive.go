package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"
)

// creditStep is the most credit that a busy receiver holds back, to save flow frames.
const creditStep = 32

// emptyAfter is how long a queue must deliver nothing to count as empty.
const emptyAfter = 300 * time.Millisecond

// receive completes this run's messages until ctx ends, the link breaks or another's message comes.
func (r *run) receive(ctx context.Context, l *link) error {
	r.listening.Add(1)
	defer r.listening.Add(-1)
	owed := r.Prefetch
	for ctx.Err() == nil {
		message := l.receiver.Prefetched()
		// Credit that is held back while waiting would leave the receivers a smaller window than the senders.
		if owed >= min((r.Prefetch+3)/4, creditStep) || message == nil && owed >= minPrefetch/4 {
			if err := l.receiver.IssueCredit(uint32(owed)); err != nil {
				return err
			}
			owed = 0
		}
		message, err := next(ctx, l, message)
		if err != nil && ctx.Err() != nil {
			return r.handBack(l, nil)
		} else if err != nil {
			return err
		}
		if mine, err := r.complete(l, message); err != nil {
			return err
		} else if !mine {
			return r.handBack(l, message)
		}
		owed++
	}
	return r.handBack(l, nil)
}

// next returns the message at hand or else waits for one. The settlements gather until it has to wait.
func next(ctx context.Context, l *link, message *amqp.Message) (*amqp.Message, error) {
	if message == nil {
		l.socket.flush()
		var err error
		if message, err = l.receiver.Receive(ctx, nil); err != nil {
			return nil, err
		}
	}
	l.socket.hold()
	return message, nil
}

// complete counts and settles a message if it is this run's to take.
func (r *run) complete(l *link, message *amqp.Message) (mine bool, err error) {
	stamp, from := r.bodies.read(message.GetData())
	if from == foreign || from == earlierRun && !r.Adopt {
		return false, nil
	}
	r.ledger.delivered(stamp, from)
	return true, l.receiver.AcceptMessage(context.Background(), message)
}

// handBack ends a receiver so that nothing stays locked: an expired lock would count as a
// delivery, and a release does not. It withdraws the credit first, or a released message would
// come straight back. stranger is a message of another's that has come already, or nil.
func (r *run) handBack(l *link, stranger *amqp.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeLimit)
	defer cancel()
	l.socket.flush()
	// If the link is broken, these steps fail, and nothing better can be done.
	_ = l.receiver.DrainCredit(ctx, nil)
	var strangers []*amqp.Message
	if stranger != nil {
		strangers = append(strangers, stranger)
	}
	for message := l.receiver.Prefetched(); message != nil; message = l.receiver.Prefetched() {
		if mine, _ := r.complete(l, message); !mine {
			strangers = append(strangers, message)
		}
	}
	for _, message := range strangers {
		_ = l.receiver.ReleaseMessage(ctx, message)
	}
	_ = l.receiver.Close(ctx)
	if len(strangers) == 0 {
		return nil
	}
	if _, from := r.bodies.read(strangers[0].GetData()); from == earlierRun {
		return fatalError{fmt.Errorf("%q holds messages of another run of bench: they were left there, and --adopt consumes them", r.Address)}
	}
	return fatalError{fmt.Errorf("%q holds messages that are not bench's own: they were left there, so use an empty queue", r.Address)}
}

// checkEmpty refuses a queue that is in use, before anything is sent to it.
func (r *run) checkEmpty(ctx context.Context) error {
	l := &link{receives: true}
	if err := r.connect(ctx, l); err != nil {
		return err
	}
	defer l.close()
	if err := l.receiver.IssueCredit(1); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, emptyAfter)
	defer cancel()
	message, err := l.receiver.Receive(ctx, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return errors.Join(err, r.handBack(l, message))
}
