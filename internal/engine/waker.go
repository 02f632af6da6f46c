package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

const (
	// wakeBatch is how many of a partition's parked sagas wake at once.
	wakeBatch = 64
	// wakePause follows a round that could not wake all that were due.
	wakePause = 250 * time.Millisecond
	// wakeTimeout bounds a round's wait for the store.
	wakeTimeout = 15 * time.Second
)

var errStillParked = errors.New("a saga slept through its wake")

// A waker is the one timer of all of a partition's parked sagas.
type waker struct {
	next  instant.Instant // none wakes before this; zero if none ever does
	timer sched.Timer
	busy  bool // a round or its pause is under way, and sets the timer when it ends
}

// appoint makes sure that the store is asked at wake for what is due.
func (p *partition) appoint(wake instant.Instant) {
	if next := instant.Sooner(p.waker.next, wake); next != p.waker.next {
		p.waker.next = next
		p.setWaker()
	}
}

func (p *partition) setWaker() {
	w, e := &p.waker, p.engine
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	if w.next == 0 || w.busy || p.dropped() {
		return
	}
	// Without the time, an estimate may be far behind. A run then waits for the clock,
	// but wakers are few enough to keep asking.
	sleep := timeless
	if _, err := e.time.read(); err == nil {
		sleep = e.time.untilPast(w.next)
	}
	w.timer = e.Scheduler.AfterFunc(sleep, p.startWaking)
}

func (p *partition) startWaking() {
	w, e := &p.waker, p.engine
	p.mu.Lock()
	defer p.mu.Unlock()
	from := w.next
	if w.busy || from == 0 || p.dropped() || !e.time.after(from) {
		p.setWaker()
		return
	}
	w.next, w.busy = 0, true
	e.Scheduler.Go(func() {
		next, err := p.wakeDue(from)
		if err != nil {
			next = from
			_ = sched.Sleep(e.calls, e.Scheduler, wakePause) // If the engine closes, the partition is dropped.
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		w.next, w.busy = instant.Sooner(w.next, next), false
		p.setWaker()
	})
}

// wakeDue wakes one batch, and returns when the next is due.
func (p *partition) wakeDue(from instant.Instant) (next instant.Instant, err error) {
	e := p.engine
	if e.backlog.crowded(e.Limits) {
		return 0, ErrBacklog
	}
	ctx, cancel := e.Scheduler.WithTimeout(e.calls, wakeTimeout)
	defer cancel()
	due, err := e.Store.Due(ctx, p.fence.Partition, from, wakeBatch)
	if len(due) == wakeBatch {
		next = due[wakeBatch-1].Wake
	}
	for i, appointment := range due {
		if !e.time.after(appointment.Wake) {
			due, next = due[:i], appointment.Wake
			break
		}
	}
	return next, cmp.Or(err, sched.Each(e.Scheduler, len(due), func(i int) error { return e.wake(ctx, due[i]) }))
}

// wake returns once the saga's next state is durable, which paces the rounds.
func (e *Engine) wake(ctx context.Context, due store.Appointment) error {
	t, err := e.ask(ctx, due.ID, request{event: txn.Tick{}})
	if err == nil && t.Idle() && t.Wake() == due.Wake {
		return errStillParked
	}
	return err
}
