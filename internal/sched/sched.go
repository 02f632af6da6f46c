// Package sched is how the coordinator's core starts tasks, waits and tells
// local time. A node runs on [System]; a simulation substitutes a scheduler
// that runs one task at a time on a fake clock, so that a seed replays exactly.
//
// That works only if code which takes a [Scheduler] keeps four rules:
//
//   - It has no go statement, select, channel receive or timer of its own.
//   - It blocks only in [Scheduler.Wait] or in an interface it was given, such
//     as the store, and never while it holds a mutex.
//   - Nothing it does depends on the order of a map.
//   - Its randomness comes from a source it was given.
package sched

import (
	"context"
	"time"
)

// A Scheduler runs tasks and timers.
type Scheduler interface {
	// Wall reads the host's wall clock, which may be wrong and may step.
	Wall() time.Time
	// Elapsed reads a monotonic clock with an arbitrary origin.
	Elapsed() time.Duration
	// Go runs task concurrently.
	Go(task func())
	// AfterFunc runs task concurrently once d has passed.
	AfterFunc(d time.Duration, task func()) Timer
	// WithTimeout is context.WithTimeout on this scheduler's clock.
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	// Wait blocks until it receives from signal, or ctx ends and it returns
	// ctx's error. A nil signal waits for ctx alone.
	Wait(ctx context.Context, signal <-chan struct{}) error
}

// A Timer is a pending AfterFunc.
type Timer interface {
	// Stop reports whether it kept the task from running.
	Stop() bool
}

// System is the Go runtime's scheduler and the host's clocks.
type System struct{ origin time.Time }

// NewSystem returns the real scheduler.
func NewSystem() System { return System{origin: time.Now()} }

// Wall implements Scheduler.
func (System) Wall() time.Time { return time.Now() }

// Elapsed implements Scheduler.
func (s System) Elapsed() time.Duration { return time.Since(s.origin) }

// Go implements Scheduler.
func (System) Go(task func()) { go task() }

// AfterFunc implements Scheduler.
func (System) AfterFunc(d time.Duration, task func()) Timer { return time.AfterFunc(d, task) }

// WithTimeout implements Scheduler.
func (System) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

// Wait implements Scheduler.
func (System) Wait(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
