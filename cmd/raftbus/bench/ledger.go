package bench

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// unknownTime is when a message of an earlier run was due.
const unknownTime time.Duration = -1

// ledger is the account of a run. It costs two bits a message.
type ledger struct {
	mu      sync.Mutex
	start   time.Time
	senders []senderAccount
	counts  Counts
	// waiting counts messages that are acknowledged and not yet received.
	waiting int64
	// inWindow counts first deliveries while the senders ran, and ackedInWindow their acknowledgements.
	inWindow, ackedInWindow int64
	acks, deliveries        flow
	// sendingEnded is 0 while the senders run. Like every time here, it counts from start.
	sendingEnded, lastReconnect time.Duration
	lastError                   string
}

type senderAccount struct {
	sent                   uint64
	acknowledged, received bitSet
}

// flow is the timing of one kind of event.
type flow struct {
	latency          *hdrhistogram.Histogram
	last, longestGap time.Duration
}

func newLedger(config Config) *ledger {
	newFlow := func() flow { return flow{latency: hdrhistogram.New(1, (24 * time.Hour).Microseconds(), 3)} }
	return &ledger{start: time.Now(), senders: make([]senderAccount, config.Senders), acks: newFlow(), deliveries: newFlow()}
}

// begin restarts the clock. It is called before any client runs.
func (l *ledger) begin() { l.start = time.Now() }

func (l *ledger) now() time.Duration { return time.Since(l.start) }

// note records an event. Gaps count only while the senders run: after that, waiting for a lock
// to run out is no pause of the broker's.
func (l *ledger) note(f *flow, due time.Duration) {
	now := l.now()
	if due != unknownTime {
		_ = f.latency.RecordValue(min(max(now-due, 0).Microseconds(), f.latency.HighestTrackableValue())) // It is in range.
	}
	if l.sendingEnded == 0 {
		f.longestGap = max(f.longestGap, now-f.last)
	}
	f.last = now
}

// nextNumber opens the account of a message that is about to be sent.
func (l *ledger) nextNumber(sender int) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Sent++
	l.senders[sender].sent++
	return l.senders[sender].sent - 1
}

// withdrawn takes back a message that was still waiting for credit when the sending ended.
func (l *ledger) withdrawn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Sent--
}

func (l *ledger) acknowledged(s stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := &l.senders[s.sender]
	account.acknowledged.add(s.number)
	l.counts.Acknowledged++
	if !account.received.has(s.number) {
		l.waiting++
	}
	if l.sendingEnded == 0 {
		l.ackedInWindow++
	}
	l.note(&l.acks, s.due)
}

func (l *ledger) refused(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Refused++
	l.lastError = reason
}

func (l *ledger) disconnected(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastError = err.Error()
	l.lastReconnect = l.now()
}

func (l *ledger) reconnected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Reconnects++
	l.lastReconnect = l.now()
}

func (l *ledger) delivered(s stamp, from origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case from == earlierRun:
		l.counts.Adopted++
		s.due = unknownTime
	case from == corrupted || s.sender < 0 || s.sender >= len(l.senders) || s.number >= l.senders[s.sender].sent:
		l.counts.Corrupted++
		return
	case l.senders[s.sender].received.has(s.number):
		l.counts.Duplicated++
		return
	default:
		l.senders[s.sender].received.add(s.number)
		l.counts.Received++
		if l.senders[s.sender].acknowledged.has(s.number) {
			l.waiting--
		}
	}
	if l.sendingEnded == 0 {
		l.inWindow++
	}
	l.note(&l.deliveries, s.due)
}

func (l *ledger) endSending() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendingEnded = l.now()
	for _, f := range []*flow{&l.acks, &l.deliveries} {
		f.longestGap = max(f.longestGap, l.sendingEnded-f.last)
	}
}

func (l *ledger) missing() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting
}

// silence returns the time since the sending ended or a message made progress, and the same
// with a client's reconnecting counted as well, since that may have left messages locked.
func (l *ledger) silence() (sinceMessage, sinceAnything time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := max(l.sendingEnded, l.acks.last, l.deliveries.last)
	return l.now() - last, l.now() - max(last, l.lastReconnect)
}

type bitSet []uint64

func (b bitSet) has(n uint64) bool { return n/64 < uint64(len(b)) && b[n/64]&(1<<(n%64)) != 0 }

func (b *bitSet) add(n uint64) {
	for n/64 >= uint64(len(*b)) {
		*b = append(*b, 0)
	}
	(*b)[n/64] |= 1 << (n % 64)
}
