// Package finetimer is a timer that can wait tens of microseconds. In an idle
// process, Go's own timers round a wait up to about a millisecond.
package finetimer

import "time"

// A Timer wakes one waiting goroutine. Any goroutine may call Set and Close.
type Timer interface {
	// Set makes the timer fire once after d, in place of any earlier setting.
	Set(d time.Duration)
	// Wait blocks until the timer fires, or returns false once it is closed.
	Wait() bool
	// Close may be called once.
	Close()
}

// New returns a timer that is not set. Where the system has no finer timer, or
// the process has no file descriptor left, it is as coarse as Go's.
func New() Timer {
	if t, err := newFine(); err == nil {
		return t
	}
	return newCoarse()
}

type coarse struct {
	timer  *time.Timer
	closed chan struct{}
}

func newCoarse() coarse {
	t := coarse{timer: time.NewTimer(time.Hour), closed: make(chan struct{})}
	t.timer.Stop()
	return t
}

func (t coarse) Set(d time.Duration) { t.timer.Reset(d) }
func (t coarse) Close()              { close(t.closed) }

func (t coarse) Wait() bool {
	select {
	case <-t.timer.C:
		return true
	case <-t.closed:
		return false
	}
}
