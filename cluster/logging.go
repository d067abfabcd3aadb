package cluster

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// throttle logs a warning that repeats, such as one for each heartbeat to a dead node, once in a while.
type throttle struct {
	logger *slog.Logger
	mutex  sync.Mutex
	since  time.Time
	seen   map[string]bool
}

func newThrottle(logger *slog.Logger) *throttle {
	return &throttle{logger: logger, seen: map[string]bool{}}
}

func (t *throttle) warn(text string, attributes ...any) {
	const period = 30 * time.Second
	t.mutex.Lock()
	if time.Since(t.since) > period {
		t.since = time.Now()
		clear(t.seen)
	}
	repeated := t.seen[text]
	t.seen[text] = true
	t.mutex.Unlock()
	if repeated {
		t.logger.Debug(text, attributes...)
	} else {
		t.logger.Warn(text, attributes...)
	}
}

func (t *throttle) library(name string) hclog.Logger {
	return libraryLogger{Logger: hclog.NewNullLogger(), throttle: t, name: name}
}

// libraryLogger routes a HashiCorp library into slog, one level lower: its warnings describe
// ordinary elections, and its errors are mostly a peer being down. The node reports real failures itself.
type libraryLogger struct {
	hclog.Logger
	throttle *throttle
	name     string
}

func (l libraryLogger) Info(text string, pairs ...any) { l.Warn(text, pairs...) }

func (l libraryLogger) Warn(text string, pairs ...any) {
	l.throttle.logger.Debug(text, l.attributes(pairs)...)
}

func (l libraryLogger) Error(text string, pairs ...any) {
	l.throttle.warn(text, l.attributes(pairs)...)
}

func (l libraryLogger) attributes(pairs []any) []any {
	attributes := []any{"library", l.name}
	for _, value := range pairs {
		switch typed := value.(type) {
		case hclog.Format:
			value = fmt.Sprintf(fmt.Sprint(typed[0]), typed[1:]...)
		case raft.Server:
			value = memberOf(typed).Name
		case raft.ServerAddress:
			value = cmp.Or(memberOf(raft.Server{Address: typed}).Name, string(typed))
		}
		attributes = append(attributes, value)
	}
	return attributes
}
