package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// untilStopped returns a context that ends when a long-running command is told to stop.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	// Catching SIGPIPE turns a closed standard output into a write error, and so a clean end.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// catchHangups comes before anything slow, so that an early SIGHUP does not end the process.
func catchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

func reloadOn(ctx context.Context, hangups <-chan os.Signal, reload func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			slog.Info("reading the files again, on SIGHUP")
			reload()
		}
	}
}
