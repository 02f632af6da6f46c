package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Each message is logged at most burst times in a window.
const (
	burst  = 5
	window = 30 * time.Second
)

// Throttle keeps an outage from flooding the log. The next line that a message
// gets says, as "suppressed", how many it lost. Debug lines all pass, and so do
// those that record what an operator did.
func Throttle(next slog.Handler) slog.Handler {
	return throttle{Handler: next, counts: &counts{byMessage: map[string]*count{}}}
}

type throttle struct {
	slog.Handler
	counts *counts
}

type counts struct {
	mu        sync.Mutex
	byMessage map[string]*count
}

type count struct {
	since              time.Time
	logged, suppressed int
}

func (t throttle) Handle(ctx context.Context, record slog.Record) error {
	if record.Level > slog.LevelDebug && !namesAnOperator(record) {
		suppressed, ok := t.counts.admit(record.Message, record.Time)
		if !ok {
			return nil
		}
		if suppressed > 0 {
			record = record.Clone()
			record.AddAttrs(slog.Int("suppressed", suppressed))
		}
	}
	return t.Handler.Handle(ctx, record)
}

func namesAnOperator(record slog.Record) (named bool) {
	record.Attrs(func(attr slog.Attr) bool {
		named = attr.Key == "by"
		return !named
	})
	return named
}

func (t throttle) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttle{t.Handler.WithAttrs(attrs), t.counts}
}

func (t throttle) WithGroup(name string) slog.Handler {
	return throttle{t.Handler.WithGroup(name), t.counts}
}

func (c *counts) admit(message string, now time.Time) (suppressed int, ok bool) {
	const maxMessages = 1024 // ours are constants, but a library's may not be
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.byMessage[message]
	if n == nil {
		if len(c.byMessage) >= maxMessages {
			clear(c.byMessage)
		}
		n = &count{since: now}
		c.byMessage[message] = n
	}
	if now.Sub(n.since) >= window {
		n.since, n.logged = now, 0
	}
	if n.logged >= burst {
		n.suppressed++
		return 0, false
	}
	n.logged++
	suppressed, n.suppressed = n.suppressed, 0
	return suppressed, true
}
