package source

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"golang.org/x/sync/semaphore"
)

// messages makes one for each number. Odd and even numbers are two sessions.
func messages(sequences ...int64) (list []*azservicebus.ReceivedMessage) {
	for _, sequence := range sequences {
		list = append(list, &azservicebus.ReceivedMessage{SequenceNumber: &sequence, SessionID: new([]string{"even", "odd"}[sequence%2])})
	}
	return list
}

func TestOnlyWhatOvertakesItsOwnSessionIsOutOfOrder(t *testing.T) {
	for _, c := range []struct {
		batch     []int64
		good      int
		overtaken int64
	}{
		{[]int64{1, 2, 3, 4}, 4, 0}, {[]int64{2, 4, 1, 3}, 4, 0}, {[]int64{1, 4}, 1, 2}, {[]int64{3, 1}, 0, 1}, {[]int64{1, 3, 7, 5}, 2, 5}, {[]int64{2, 4, 4}, 2, 4},
	} {
		if good, overtaken := inOrder(messages(c.batch...), messages(1, 2, 3, 4)); good != c.good || overtaken != c.overtaken {
			t.Errorf("%v: %d good, %d overtaken", c.batch, good, overtaken)
		}
	}
}

// skipping is a source that never gives its first message.
type skipping struct{ receiver }

func (skipping) Close(context.Context) error { return nil }

func (skipping) PeekMessages(context.Context, int, *azservicebus.PeekMessagesOptions) ([]*azservicebus.ReceivedMessage, error) {
	return messages(1, 3), nil
}

func (skipping) ReceiveMessages(context.Context, int, *azservicebus.ReceiveMessagesOptions) ([]*azservicebus.ReceivedMessage, error) {
	return messages(3, 5), nil
}

func TestASourceThatBreaksTheOrderFailsTheMove(t *testing.T) {
	drain := orderedDrain{
		Move:      &Move{Batch: 2, Wait: time.Minute, locks: semaphore.NewWeighted(2)},
		reopen:    func(context.Context) (receiver, error) { return skipping{}, nil },
		keepAlive: func(context.Context, receiver) error { return nil },
	}
	if err := drain.run(t.Context(), skipping{}); err == nil || !strings.Contains(err.Error(), "before message 1") || drain.report.Moved != 0 {
		t.Errorf("%v after %+v", err, drain.report)
	}
}

func TestASessionKeepsItsLockWhileOthersHaveTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lockDuration = 5 * time.Second
		locks, lockedUntil := semaphore.NewWeighted(2), time.Now().Add(lockDuration)
		drain := orderedDrain{Move: &Move{locks: locks}, keepAlive: func(context.Context, receiver) error {
			if time.Now().After(lockedUntil) {
				return errors.New("the session's lock was lost")
			}
			lockedUntil = time.Now().Add(lockDuration)
			return nil
		}}
		locks.TryAcquire(2)
		time.AfterFunc(time.Minute, func() { locks.Release(2) })
		if err := errors.Join(drain.awaitTurn(t.Context(), nil, 2), drain.keepAlive(t.Context(), nil)); err != nil {
			t.Fatal(err)
		}
		lockedUntil = time.Time{}
		if err := drain.awaitTurn(t.Context(), nil, 2); err == nil || !strings.Contains(err.Error(), "lock was lost") {
			t.Errorf("the wait of a lost session gave %v", err)
		}
	})
}
