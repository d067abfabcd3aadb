package host

import (
	"log/slog"
	"sync"
	"time"
)

// Logger is a slog.Logger that can also keep a repeated warning from filling the log.
type Logger struct {
	*slog.Logger
	mutex sync.Mutex
	since time.Time
	seen  map[string]bool
}

func newLogger(logger *slog.Logger) *Logger {
	return &Logger{Logger: logger, seen: map[string]bool{}}
}

// WarnRarely is for a warning that repeats, such as one for each heartbeat to a dead node. Most repeats go to the debug level.
func (l *Logger) WarnRarely(text string, attributes ...any) {
	const period = 30 * time.Second
	l.mutex.Lock()
	if time.Since(l.since) > period {
		l.since = time.Now()
		clear(l.seen)
	}
	repeated := l.seen[text]
	l.seen[text] = true
	l.mutex.Unlock()
	if repeated {
		l.Debug(text, attributes...)
	} else {
		l.Warn(text, attributes...)
	}
}
