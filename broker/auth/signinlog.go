package auth

import (
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	// summaryPeriod is how long repeats of a failed sign-in are counted before their number is logged.
	summaryPeriod = 10 * time.Second
	// maxFailureKinds bounds the lines of one period. Failures of further kinds share one count.
	maxFailureKinds = 20
	// longestLoggedRule cuts a name that anyone can choose.
	longestLoggedRule = 256
)

// suspect is who failed to sign in. field is "rule" or "principal".
type suspect struct{ field, name string }

// failureKind is what repeats of a failed sign-in have in common. cause is the refusal's wording, without its details.
type failureKind struct {
	suspect
	host, cause string
}

type failureCount struct {
	repeats    int
	lastReason string
}

// signInLog audits failed sign-ins, so that each is counted and a flood of them cannot fill the log.
type signInLog struct {
	log *slog.Logger

	mu     sync.Mutex
	kinds  map[failureKind]*failureCount
	others int
	timer  *time.Timer
}

// record logs the first failure of its kind in a period at once, and counts the rest.
func (l *signInLog) record(who suspect, address, cause, reason string) {
	host, _, _ := net.SplitHostPort(address)
	who.name = who.name[:min(len(who.name), longestLoggedRule)]
	kind := failureKind{who, host, cause}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds == nil {
		l.kinds = map[failureKind]*failureCount{}
		l.timer = time.AfterFunc(summaryPeriod, l.flush)
	}
	switch count := l.kinds[kind]; {
	case count != nil:
		count.repeats++
		count.lastReason = reason
	case len(l.kinds) == maxFailureKinds:
		l.others++
	default:
		l.kinds[kind] = new(failureCount)
		l.log.Warn("audit", "action", "sign-in failed", kind.field, kind.name, "address", address, "reason", reason)
	}
}

// flush logs the counts, and ends the period.
func (l *signInLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for kind, count := range l.kinds {
		if count.repeats > 0 {
			l.log.Warn("audit", "action", "sign-in failed", kind.field, kind.name, "address", kind.host, "reason", count.lastReason, "count", count.repeats)
		}
	}
	if l.others > 0 {
		l.log.Warn("audit", "action", "sign-in failed", "reason", "further rules and addresses, too many to list", "count", l.others)
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	l.kinds, l.others = nil, 0
}
