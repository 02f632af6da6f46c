package engine

import (
	"cmp"
	"container/list"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/txn/service"
)

// errStale tells a request that its run gave way to what is in the store.
var errStale = errors.New("the run is out of date")

// A run is a transaction in memory. Its partition's mutex guards it.
type run struct {
	partition *partition
	id        string
	began     instant.Instant
	place     *list.Element   // among the partition's unfinished runs
	wokeAt    instant.Instant // if it is among the woken instead
	charge    charge
	services  *service.Directory // that its waiting calls last followed

	// shown is the state that may be revealed and acted on: all that matters in
	// it is durable. It is nil until the first write has landed, and while the
	// run is packed.
	shown   *txn.Transaction
	packed  *packed
	version uint64
	// These four are as in the latest write.
	definition []byte
	results    [][]byte
	size       int
	parked     bool

	inbox    []message
	busy     bool  // a turn is under way
	gone     error // why the run is no longer resident
	jobs     []*job
	watchers []*watcher

	timer       sched.Timer
	wake        instant.Instant
	awaitsClock bool
	commitWait  time.Duration
	stamped     *txn.Transaction // as of its commit timestamp, if it touches a resource
}

// A message is an event, and whoever waits to hear that it has been applied.
type message struct {
	event      txn.Event
	sender     *watcher
	needsProof bool // that the run is not stale, which only a write gives
}

// post hands the run an event that needs no answer.
func (r *run) post(event txn.Event) { r.send(message{event: event}) }

func (r *run) send(m message) {
	if r.gone == nil {
		r.inbox = append(r.inbox, m)
		r.work()
	}
}

// work takes turns until one has to wait for a write, or nothing is left.
func (r *run) work() {
	for !r.busy && r.gone == nil {
		r.unpack()
		r.followServices()
		released := r.mayRelease()
		if len(r.inbox) == 0 && !released {
			r.rest()
			return
		}
		turn := r.newTurn(r.shown)
		if len(r.inbox) > 0 && r.inbox[0].event == (txn.Resumed{}) {
			// It comes first, or it would doubt the calls that this very turn makes.
			turn.apply(r.inbox[0])
			r.inbox = r.inbox[1:]
		}
		turn.endWaits()
		if released {
			turn.apply(message{event: txn.Released{}})
		}
		for _, m := range r.inbox {
			turn.apply(m)
		}
		r.inbox = nil
		turn.end()
	}
}

// rest sets the run's timer, or lets go of a run that the store can keep alone.
func (r *run) rest() {
	t := r.shown
	if t.Finished() || r.parked {
		r.deactivate()
	}
	if r.parked || t.Finished() && !t.Notifying() {
		r.leaveBacklog()
		// A call that was overtaken may yet contradict the outcome.
		if len(r.jobs) == 0 && len(r.watchers) == 0 {
			r.leaveMemory()
			return
		}
	}
	r.setTimer(t.Wake())
	if r.active() || t.Notifying() {
		e := r.partition.engine
		if runs := e.backlog.replace(&r.charge, chargeOf(r.services, t, r.size)); runs > e.Limits.PackAbove {
			r.pack()
		}
	}
}

// sleepFor returns how long to sleep for a wake. A wait must certainly be over.
func (r *run) sleepFor(wake instant.Instant) time.Duration {
	clock := &r.partition.engine.time
	if wake == r.shown.WaitEnds() {
		return clock.untilPast(wake)
	}
	return clock.until(wake)
}

func (r *run) setTimer(wake instant.Instant) {
	if wake == r.wake {
		return
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	r.wake, r.timer = wake, nil
	if wake == 0 {
		return
	}
	e := r.partition.engine
	if _, err := e.time.read(); err != nil {
		r.awaitTime() // The estimate may be far behind.
	}
	r.timer = e.Scheduler.AfterFunc(r.sleepFor(wake), func() {
		r.partition.mu.Lock()
		defer r.partition.mu.Unlock()
		if r.wake == wake {
			r.wake, r.timer = 0, nil
			r.post(txn.Tick{})
		}
	})
}

// active reports whether the run is known to the horizon by itself: it is
// unfinished, and not parked.
func (r *run) active() bool { return r.place != nil || r.wokeAt != 0 }

func (r *run) deactivate() {
	p := r.partition
	if !r.active() {
		return
	}
	if r.place != nil {
		p.unfinished.Remove(r.place)
		r.place = nil
		p.committing = slices.DeleteFunc(p.committing, func(other *run) bool { return other == r })
	}
	p.parking.take(r)
}

func (r *run) leaveBacklog() { r.partition.engine.backlog.replace(&r.charge, charge{}) }

func (r *run) leaveMemory() {
	if r.parked {
		r.partition.appoint(r.shown.Wake())
	}
	r.evict(errStale)
}

// evict forgets the run, and ends the requests that wait on it with cause.
func (r *run) evict(cause error) {
	r.gone = cause
	delete(r.partition.runs, r.id)
	r.deactivate()
	r.leaveBacklog()
	r.setTimer(0)
	for _, j := range r.jobs {
		r.partition.engine.lanes.Remove(&j.ticket)
	}
	for _, w := range r.watchers {
		w.end(r.shown, cause)
	}
	r.inbox, r.jobs, r.watchers = nil, nil, nil
}

func sortedRuns(runs map[string]*run) []*run {
	return slices.SortedFunc(maps.Values(runs), func(a, b *run) int { return cmp.Compare(a.id, b.id) })
}
