package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/fsm/model"
	letters "raftbus/fsm/text"
)

// maxFalseStarts is how many links in a row may begin with the wrong message before a move gives up.
const maxFalseStarts = 3

// orderedDrain empties one session, or a dead-letter queue of sessions, and keeps each session's order.
//
// The SDK releases whatever arrives between two receive calls, and the source then delivers that behind the
// messages that were already on their way. So each call asks for no more than a peek has shown to be there,
// and a link is given up if a call leaves credit over. What arrives is checked against the peek before it is stored.
type orderedDrain struct {
	*Move
	reopen    func(context.Context) (receiver, error)
	keepAlive func(context.Context, receiver) error
	// from is past the deferred and scheduled messages at the front.
	from int64
	// Each link that is given up halves the number of messages that the next asks for at once.
	linksGivenUp, falseStarts int
	// moved is set once a message has come in order.
	moved bool
}

// run closes r, and any link that takes its place.
func (d *orderedDrain) run(ctx context.Context, r receiver) error {
	for {
		done, err := d.useLink(ctx, r)
		closeSoon(r)
		if done || err != nil {
			return err
		}
		if r, err = d.reopen(ctx); err != nil {
			return describe("the source", err)
		}
	}
}

// useLink goes on until the source has nothing more to give, which is done, or the link can no longer be trusted to keep the order.
func (d *orderedDrain) useLink(ctx context.Context, r receiver) (done bool, err error) {
	for movedOnLink := false; ; {
		waiting, err := d.peekReceivable(ctx, r, max(d.Batch>>d.linksGivenUp, 1))
		if err != nil || len(waiting) == 0 {
			return true, describe("the source", err)
		}
		good, overtaken, done, err := d.carryPeeked(ctx, r, waiting)
		if good > 0 && !d.moved && d.From.Sub == model.Main {
			d.note(func(report *Report) { report.Sessions++ })
		}
		if good > 0 {
			d.moved, movedOnLink = true, true
		}
		if done || err != nil {
			return true, err
		}
		if good < len(waiting) {
			return false, d.giveUpLink(movedOnLink, overtaken)
		}
	}
}

// giveUpLink has an error if too many links in a row have moved nothing.
func (d *orderedDrain) giveUpLink(movedOnLink bool, overtaken int64) error {
	d.linksGivenUp++
	d.falseStarts++
	if movedOnLink {
		d.falseStarts = 0
	}
	if d.falseStarts == maxFalseStarts {
		return fmt.Errorf("the source keeps giving later messages of a session before message %d, which another receiver may have locked; none was moved out of order", overtaken)
	}
	return nil
}

// carryPeeked receives the messages that a peek has shown, and moves those that come in order.
func (d *orderedDrain) carryPeeked(ctx context.Context, r receiver, waiting []*azservicebus.ReceivedMessage) (good int, overtaken int64, done bool, err error) {
	if err := d.awaitTurn(ctx, r, int64(len(waiting))); err != nil {
		return 0, 0, true, describe("the source", err)
	}
	defer d.locks.Release(int64(len(waiting)))
	if err := d.keepAlive(ctx, r); err != nil {
		return 0, 0, true, describe("the source", err)
	}
	batch, err := d.receive(ctx, r, len(waiting), d.Wait)
	if len(batch) == 0 {
		return 0, 0, true, err
	}
	good, overtaken = inOrder(batch, waiting)
	if d.From.Sub != model.Main {
		// The end of a session's link frees its messages, but not that of a dead-letter queue's.
		abandon(ctx, r, batch[good:])
	}
	return good, overtaken, false, d.carry(ctx, r, batch[:good])
}

// awaitTurn takes room for so many locks. The other sessions' batches may take longer than this session's lock lasts, so it renews that meanwhile.
func (d *orderedDrain) awaitTurn(ctx context.Context, r receiver, count int64) error {
	// The shortest lock duration is 5 s.
	const renewEvery = 2 * time.Second
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	acquired := make(chan error, 1)
	go func() { acquired <- d.locks.Acquire(waiting, count) }()
	for {
		select {
		case err := <-acquired:
			if err != nil {
				return context.Cause(waiting)
			}
			return nil
		case <-time.After(renewEvery):
			if err := d.keepAlive(ctx, r); err != nil {
				giveUp(err)
			}
		}
	}
}

// peekReceivable returns up to most of the first messages that a receiver should get.
func (d *orderedDrain) peekReceivable(ctx context.Context, r receiver, most int) ([]*azservicebus.ReceivedMessage, error) {
	for {
		page, err := r.PeekMessages(ctx, most, &azservicebus.PeekMessagesOptions{FromSequenceNumber: new(d.from)})
		if err != nil || len(page) == 0 {
			return nil, err
		}
		next := *page[len(page)-1].SequenceNumber + 1
		if page = slices.DeleteFunc(page, staysBehind); len(page) > 0 {
			return page[:min(len(page), most)], nil
		}
		if next <= d.from {
			return nil, errors.New("a peek gave messages from before the one that was asked for")
		}
		d.from = next
	}
}

// staysBehind looks at the time too, since a message keeps the state Scheduled after it has fallen due.
func staysBehind(m *azservicebus.ReceivedMessage) bool {
	return m.State == azservicebus.MessageStateDeferred ||
		m.State == azservicebus.MessageStateScheduled && m.ScheduledEnqueueTime != nil && m.ScheduledEnqueueTime.After(time.Now())
}

// inOrder counts the first messages of a batch that overtake no message of their own session, whether
// that was only peeked or comes later in the batch. If one does, it also names the message that was overtaken.
func inOrder(batch, peeked []*azservicebus.ReceivedMessage) (good int, overtaken int64) {
	sessionOf := func(m *azservicebus.ReceivedMessage) string {
		if m.SessionID == nil {
			return ""
		}
		return letters.Fold(*m.SessionID)
	}
	due := map[string][]int64{}
	for _, m := range slices.Concat(peeked, batch) {
		due[sessionOf(m)] = append(due[sessionOf(m)], *m.SequenceNumber)
	}
	for session, sequences := range due {
		slices.Sort(sequences)
		due[session] = slices.Compact(sequences)
	}
	for i, m := range batch {
		sequences := due[sessionOf(m)]
		if len(sequences) == 0 {
			// The batch has this message twice.
			return i, *m.SequenceNumber
		}
		if sequences[0] != *m.SequenceNumber {
			return i, sequences[0]
		}
		due[sessionOf(m)] = sequences[1:]
	}
	return len(batch), 0
}
