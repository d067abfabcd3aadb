package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// untilSignal returns a context that ends when the command is asked to finish.
func untilSignal() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second SIGTERM or Ctrl-C ends the process.
	context.AfterFunc(ctx, stop)
	// Under nohup a command is meant to outlast its terminal.
	if signal.Ignored(syscall.SIGHUP) {
		return ctx
	}
	// A closing terminal can send several hangups, so they stay caught while the command cleans up.
	ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	return ctx
}

// outlastTerminal keeps a node running through a hangup, which tools also send to mean "reload",
// and through the end of whatever was reading its log.
func outlastTerminal(log *slog.Logger) {
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			log.Warn("ignoring SIGHUP: certificates are reloaded without it, other settings need a restart, and SIGTERM stops the node")
		}
	}()
}
