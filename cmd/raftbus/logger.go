package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
)

func newLogger(format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: min(level, slog.LevelInfo), ReplaceAttr: withoutKeys}
	switch format {
	case "text":
		return slog.New(levelFilter{slog.NewTextHandler(os.Stderr, options), level}), nil
	case "json":
		return slog.New(levelFilter{slog.NewJSONHandler(os.Stderr, options), level}), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", format)
}

// alwaysLogged are the messages that operators rely on at any --log-level: the audit log, and the
// line with the CA's fingerprint.
var alwaysLogged = map[string]bool{"audit": true, "ready": true}

// levelFilter applies --log-level to all other messages.
type levelFilter struct {
	slog.Handler
	level slog.Level
}

func (f levelFilter) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < f.level && !alwaysLogged[record.Message] {
		return nil
	}
	return f.Handler.Handle(ctx, record)
}

func (f levelFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return levelFilter{f.Handler.WithAttrs(attrs), f.level}
}

func (f levelFilter) WithGroup(name string) slog.Handler {
	return levelFilter{f.Handler.WithGroup(name), f.level}
}

var keyInConnectionString = regexp.MustCompile(`(?i)(SharedAccess(?:Key|Signature)\s*=)[^;]*`)

// withoutKeys blanks the key of a connection string that a client gave in place of some name.
func withoutKeys(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return attr
	}
	if text := attr.Value.String(); keyInConnectionString.MatchString(text) {
		attr.Value = slog.StringValue(keyInConnectionString.ReplaceAllString(text, "$1(hidden)"))
	}
	return attr
}
