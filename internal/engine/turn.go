package engine

import (
	"errors"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

// A turn applies a run's waiting events, and holds back all that follows from
// them until the state that they lead to is durable.
type turn struct {
	run     *run
	now     instant.Instant
	state   *txn.Transaction
	save    bool // the state has changed
	proves  bool // a request needs the write, even if nothing has
	jobs    []*job
	answers []answer
}

type answer struct {
	to        *watcher
	rejection error
}

func (r *run) newTurn(from *txn.Transaction) *turn {
	r.busy = true
	return &turn{run: r, now: r.partition.engine.time.estimate(), state: from}
}

func (t *turn) apply(m message) {
	if call, queued := t.state.QueuedBefore(m.event); queued {
		t.recall(call)
	}
	err := t.step(m.event)
	t.proves = t.proves || m.needsProof
	if m.sender != nil {
		t.answers = append(t.answers, answer{m.sender, err})
	}
}

// endWaits comes first in a turn, so that a request which is late finds it so,
// whether or not a timer has fired.
func (t *turn) endWaits() {
	clock := &t.run.partition.engine.time
	if end := t.state.WaitEnds(); end != 0 && clock.after(end) {
		_ = t.step(txn.Tick{Past: max(end, clock.certainlyPast())}) // Only requests can be rejected.
	}
}

func (t *turn) step(event txn.Event) error {
	state, effects, err := t.state.Step(t.now, event)
	t.state = state
	t.take(effects)
	return err
}

func (t *turn) take(effects txn.Effects) {
	t.save = t.save || effects.Save
	for _, call := range effects.Calls {
		j := &job{run: t.run, call: call}
		t.jobs, t.run.jobs = append(t.jobs, j), append(t.run.jobs, j)
	}
	for _, call := range effects.Recalls {
		t.recall(call)
	}
	// These are taken back before the write, so no stored state shows them as out.
	services := t.run.partition.engine.Services()
	for _, call := range effects.Calls {
		if routeOf(services, t.state, call.Branch, call.Phase).paused() && t.run.recall(call) {
			_ = t.step(txn.Paused{Call: call}) // Only requests can be rejected.
		}
	}
}

func (t *turn) recall(call txn.Call) {
	_ = t.step(txn.Recalled{Call: call, TooLate: !t.run.recall(call)}) // Only requests can be rejected.
}

// end stamps a commit that is ready, and writes the state if it has to be.
func (t *turn) end() {
	t.readClock()
	t.encode()
	r, p := t.run, t.run.partition
	t.save = t.save || t.state.Idle() != r.parked
	if !t.save && !t.proves {
		t.publish()
		return
	}
	if r.parked {
		r.deactivate() // It may not have rested since it was parked.
		p.parking.release(r, t.now)
	}
	write := r.nextWrite(t.state)

	e := p.engine
	started := e.Scheduler.Elapsed()
	p.noteWrites(+1)
	e.Store.Write(write, func(err error) {
		if err == nil {
			e.Observer.Written(e.Scheduler.Elapsed() - started)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		t.written(err)
		p.noteWrites(-1)
	})
}

func (t *turn) written(err error) {
	r := t.run
	switch {
	case r.gone != nil:
	case err == nil:
		r.version++
		r.partition.outdateReads(r.id)
		t.publish()
		r.work()
	case errors.Is(err, store.ErrConflict) && (r.shown == nil || r.shown.FinishedAt != 0 && !r.shown.Notifying()):
		// The id is taken, or a finished record was changed or purged since it was read.
		r.evict(errStale)
	case r.shown == nil && (errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrUpgradePending)):
		r.evict(err)
	default:
		r.partition.fail(err)
	}
}

// publish shows the turn's state and acts on it.
func (t *turn) publish() {
	r, p := t.run, t.run.partition
	before := r.shown
	r.shown, r.busy = t.state, false
	onlyRead := !r.active() && !t.save
	if !onlyRead {
		p.engine.Observer.Changed(before, t.state)
	}
	for _, j := range t.jobs {
		j.dispatch()
	}
	for _, a := range t.answers {
		a.to.answered(a.rejection)
	}
	r.notify()
	if t.state.Decision == txn.Commit {
		p.checkCutoffs()
	}
}
