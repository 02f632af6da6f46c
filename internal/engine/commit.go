package engine

import (
	"slices"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/txn"
)

// readClock gives the turn's state what it needs of the clock, in the same write.
func (t *turn) readClock() {
	for t.state.AwaitsClock() {
		now, ok := t.reading()
		if !ok {
			return
		}
		t.now = max(t.now, now.Latest)
		_ = t.step(txn.Clocked{}) // Only requests can be rejected.
	}
	t.stamp()
}

// reading has the run take another turn as soon as there is time, if there is none now.
func (t *turn) reading() (now instant.Interval, ok bool) {
	r := t.run
	now, err := r.partition.engine.time.read()
	if err != nil {
		r.awaitTime()
	}
	return now, err == nil
}

// stamp gives a commit that has all its votes a timestamp, in the same write as
// the last vote. The clock is read under the partition's mutex, so a snapshot
// that takes the mutex after its own timestamp has passed has seen every commit
// at or below it.
func (t *turn) stamp() {
	if !t.state.AwaitsTimestamp() {
		return
	}
	r, p := t.run, t.run.partition
	now, ok := t.reading()
	if !ok {
		return
	}
	// Rising per partition is a backstop for a host whose counter stopped unseen.
	s := max(now.Latest, p.lastCommit+1, t.state.Began)
	_ = t.step(txn.Stamped{Timestamp: s, Wait: s.Sub(now.Earliest)}) // Only requests can be rejected.
	p.trackCommit(r, t.state)
}

func (p *partition) trackCommit(r *run, t *txn.Transaction) {
	if t.Decision != txn.Commit {
		return
	}
	p.lastCommit = max(p.lastCommit, t.CommitTimestamp)
	if slices.ContainsFunc(t.Branches, func(b txn.Branch) bool { return b.Kind() == txn.Database }) {
		r.stamped = t
		p.committing = append(p.committing, r)
	}
}

// mayRelease reports whether the run has a durable commit whose timestamp is
// certainly past and which no snapshot holds back. The clock ran during the
// write, so commit wait costs only what it takes beyond that.
func (r *run) mayRelease() bool {
	t, e := r.shown, r.partition.engine
	if !t.AwaitsRelease() {
		return false
	}
	if !e.time.after(t.CommitTimestamp) {
		started := e.Scheduler.Elapsed()
		r.whenAfter(t.CommitTimestamp, func() {
			e.time.notePast(t.CommitTimestamp + 1)
			r.commitWait += e.Scheduler.Elapsed() - started
			r.work()
		})
		return false
	}
	if r.partition.holdsBack(t) {
		return false
	}
	if r.active() {
		e.Observer.CommitWaited(r.commitWait)
	}
	return true
}

// awaitTime has the run take another turn as soon as there is time.
func (r *run) awaitTime() { r.whenAfter(0, func() { r.post(txn.Tick{}) }) }

// whenAfter runs task under the partition's mutex once s is certainly past,
// unless the run is already waiting for the clock.
func (r *run) whenAfter(s instant.Instant, task func()) {
	if r.awaitsClock {
		return
	}
	r.awaitsClock = true
	r.partition.engine.Clock.WhenAfter(s, func() {
		r.partition.mu.Lock()
		defer r.partition.mu.Unlock()
		r.awaitsClock = false
		r.setTimer(0) // It may have been set by a stale estimate. The run sets it anew when it rests.
		task()
	})
}
