package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// ReceiverOptions shape a Receiver.
type ReceiverOptions struct {
	// Deleting is receive-and-delete: a message is gone before it is handed over.
	Deleting  bool
	Session   fsm.SessionChoice
	SessionID string
	// GiveUpAt, unless zero, ends the wait for the next available session. One that is free at once is taken, however long that takes.
	GiveUpAt time.Time
	// DrainPatience, unless zero, is for a client that closes its link when a drain takes longer. The
	// drain then ends on time, and what was still on its way goes out with the next credit.
	DrainPatience time.Duration
	// OnReady says that Next or Drain may now succeed. It must be set.
	OnReady func()
	// OnClosed is called once if the broker closes the receiver after OpenReceiver has returned it, and not after Close. It may be nil.
	OnClosed func(*Error)
}

// Receiver takes messages from one sub-queue, as far as its credit goes. It is safe for concurrent use.
type Receiver struct {
	client  *Client
	stream  Stream
	id      fsm.ReceiverID
	path    fsm.Path
	queue   fsm.QueueID
	options ReceiverOptions
	// opened is closed when a session is accepted, or the receiver ends first.
	opened     chan struct{}
	markOpened func()
	reviewed   reviewMark

	mu      sync.Mutex
	session *fsm.AcceptedSession
	handed  bool
	closed  *Error

	// credit is how many more messages the client will take. The machine grants up to limit,
	// and used of its grants have left the grants queue.
	credit      int
	limit, used uint64
	round       uint64
	grants      []fsm.Envelope
	probe       *probe
	drainUntil  time.Time
	// commitTime is how long the last credit took to be applied, in nanoseconds. It needs no lock.
	commitTime atomic.Int64
	// paused is set while the first grant waits for the disk, or for room to be pinned.
	paused bool
	// turn is that of the last fetch, and ends when used reaches fetchedUntil. gone names a grant whose body it did not find.
	turn         *turn
	fetchedUntil uint64
	gone         fsm.LockToken
	// deleted holds the messages of receive-and-delete between their grant and Next, and aheadBytes is their cost.
	deleted    []*deletion
	aheadBytes int64
}

// OpenReceiver needs the Listen right. For the next available session it waits until there is one,
// and fails with Timeout if ctx ends first. The caller must Close the receiver.
func (c *Client) OpenReceiver(ctx context.Context, path fsm.Path, options ReceiverOptions) (*Receiver, error) {
	b := c.broker
	if err := checkID("SessionId", options.SessionID); err != nil {
		return nil, err
	}
	queue, err := c.Source(path).queue(ctx)
	if err != nil {
		return nil, err
	}
	if b.deliveriesStopped.Load() {
		return nil, errShuttingDown
	}
	r := &Receiver{
		client: c, stream: b.group.Stream(),
		path: path, queue: queue, options: options, opened: make(chan struct{}),
	}
	r.markOpened = sync.OnceFunc(func() { close(r.opened) })
	b.registry.addReceiver(r)
	if err := r.attach(ctx); err != nil {
		r.Close(nil)
		return nil, err
	}
	return r, nil
}

func (r *Receiver) attach(ctx context.Context) error {
	_, err := r.client.broker.submitter.doOn(ctx, r.stream, &fsm.Attach{
		Receiver: r.id, Queue: r.queue, Deleting: r.options.Deleting, Session: r.options.Session, SessionID: r.options.SessionID,
	})
	if err != nil {
		return err
	}
	if err := r.client.links.add(r); err != nil {
		return err
	}
	if r.options.Session != fsm.NoSession {
		if err := r.awaitSession(ctx); err != nil {
			return err
		}
		r.client.links.addHolder(r)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handed = r.closed == nil
	return plain(r.closed)
}

// noSessionFree is a Timeout that means just that, and not a cluster that does not answer.
type noSessionFree struct{ refusal *Error }

func (e noSessionFree) Error() string { return e.refusal.Error() }
func (e noSessionFree) Unwrap() error { return e.refusal }

func (r *Receiver) awaitSession(ctx context.Context) error {
	var giveUp <-chan time.Time
	if !r.options.GiveUpAt.IsZero() {
		giveUp = time.After(time.Until(r.options.GiveUpAt))
	}
	var probed chan struct{}
	for {
		select {
		case <-r.opened:
			return nil
		case <-giveUp:
			r.mu.Lock()
			probed = r.currentProbe().done
			r.mu.Unlock()
		case <-probed:
			select {
			case <-r.opened:
				return nil
			default:
				return noSessionFree{r.noSession()}
			}
		case <-ctx.Done():
			return r.noSession()
		}
	}
}

func (r *Receiver) noSession() *Error {
	return fsm.Errorf(Timeout, "The operation did not complete within the allotted time: no session of '%s' became available.", r.path)
}

func (r *Receiver) accepted(session fsm.AcceptedSession) {
	r.mu.Lock()
	r.session = &session
	r.mu.Unlock()
	r.markOpened()
}

// Session is the session that the receiver holds, and the end of its first lock. ok is false for a plain receiver.
func (r *Receiver) Session() (id string, lockedUntil message.Time, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == nil {
		return "", 0, false
	}
	return r.session.SessionID, r.session.Until, true
}

// Path is what the receiver was opened on.
func (r *Receiver) Path() fsm.Path { return r.path }

// Settlement is a receiver's word on one locked message.
type Settlement struct {
	Token       fsm.LockToken
	Disposition fsm.Disposition
	// Modify is merged into the application properties. For fsm.DeadLetter it
	// carries fsm.DeadLetterReason and fsm.DeadLetterErrorDescription, if given.
	Modify []message.Property
}

func (s *Settlement) command(queue fsm.QueueID) (*fsm.Settle, *Error) {
	return &fsm.Settle{Queue: queue, Token: s.Token, Disposition: s.Disposition, Modify: s.Modify}, checkUserProperties(s.Modify)
}

// Settle never blocks, and keeps no reference to the settlement. done may be nil.
// Settlements made before Close take effect before it.
func (r *Receiver) Settle(settlement Settlement, done func(error)) {
	if done == nil {
		done = func(error) {}
	}
	command, err := settlement.command(r.queue)
	if err != nil {
		done(err)
		return
	}
	if err := r.checkMaySettle(); err != nil {
		done(err)
		return
	}
	b := r.client.broker
	b.group.Stream().Submit(command, b.submitter.reply(func(_ any, err error) { done(err) }))
}

// checkMaySettle refuses a settlement on a receiver that was closed because its right is gone.
func (r *Receiver) checkMaySettle() *Error {
	if err := r.endIfRevoked(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed != nil && r.closed.Code == Unauthorized {
		return r.closed
	}
	return nil
}

// Close gives back the messages that Next has not handed over, and frees the session.
// Locks on delivered messages outside a session go on. done, if set, is called when that has taken effect or failed.
func (r *Receiver) Close(done func()) { r.close(errLinkClosed, done) }

func (r *Receiver) close(reason *Error, done func()) (tellOwner bool) {
	if done == nil {
		done = func() {}
	}
	b := r.client.broker
	r.mu.Lock()
	first := r.closed == nil
	if first {
		for _, d := range r.deleted {
			r.discard(d)
		}
		r.turn.end()
		r.closed, r.grants, r.deleted = reason, nil, nil
		r.stream.Submit(&fsm.Detach{Receiver: r.id, Used: r.used}, b.submitter.reply(func(any, error) { done() }))
	}
	tellOwner = first && r.handed
	r.mu.Unlock()
	if !first {
		done()
	}
	r.markOpened()
	r.client.links.remove(r)
	r.client.links.removeHolder(r)
	b.registry.removeReceiver(r)
	return tellOwner
}

func (r *Receiver) terminate(reason *Error) {
	if r.close(reason, nil) && r.options.OnClosed != nil {
		r.options.OnClosed(reason)
	}
}

// closedByMachine gives the unsent grants back one by one, since the machine no longer has the receiver to take them from.
func (r *Receiver) closedByMachine(reason *Error) {
	r.mu.Lock()
	if r.session == nil && !r.options.Deleting {
		for i := range r.grants {
			r.stream.Submit(&fsm.Settle{Queue: r.queue, Token: r.grants[i].Token, Disposition: fsm.Release}, nil)
		}
	}
	r.grants = nil
	r.mu.Unlock()
	r.terminate(reason)
}

func (r *Receiver) checkRightsLocally() error {
	return r.client.Credentials.CheckLocally(r.path, fsm.ListenRight)
}

func (r *Receiver) describe() LinkInfo {
	sessionID, _, _ := r.Session()
	return LinkInfo{Path: r.path.String(), Receiving: true, SessionID: sessionID, Locks: r.locks()}
}

// locks asks the machine, since a lock may also run out or be settled by token from elsewhere.
func (r *Receiver) locks() int { return r.client.broker.state.receiverLocks(r.stream.Epoch(), r.id) }

// busy reports whether the client still has work in hand.
func (r *Receiver) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.deleted) > 0 || r.locks() > 0
}
