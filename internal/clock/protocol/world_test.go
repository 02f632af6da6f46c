package protocol_test

import (
	"container/heap"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// dawn is UTC at the start of every simulation.
const dawn = instant.Instant(1_800_000_000 * time.Second)

// A world is some machines, a network and a store on simulated real time. Its
// seed decides everything.
type world struct {
	rand     *rand.Rand
	now      time.Duration
	events   eventHeap
	machines []*machine
	stored   store.Register
	writes   int

	// hostile adds lost, late and repeated packets and unreliable store calls.
	hostile bool
	oracle  oracle
}

func newWorld(seed uint64) *world { return &world{rand: rand.New(rand.NewPCG(seed, 0))} }

// add boots a machine with a legal counter and a correct wall clock.
func (w *world) add(config protocol.Config) *machine {
	m := &machine{world: w, name: fmt.Sprint("host", len(w.machines)), config: config}
	w.machines = append(w.machines, m)
	m.changeRate()
	m.reboot()
	m.start()
	return m
}

func (w *world) after(d time.Duration, do func()) {
	w.events.serial++
	heap.Push(&w.events, event{w.now + d, w.events.serial, do})
}

func (w *world) every(pause func() time.Duration, do func()) {
	w.after(pause(), func() { do(); w.every(pause, do) })
}

// run stops early at the first violation.
func (w *world) run(d time.Duration) {
	end := w.now + d
	for w.oracle.violation == nil && len(w.events.list) > 0 && w.events.list[0].at <= end {
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
	w.now = end
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rand.Int64N(int64(most-least)))
}

func (w *world) primary() *machine {
	for _, m := range w.machines {
		if m.host != nil && m.host.Role() != protocol.RoleFollower {
			return m
		}
	}
	return nil
}

// transmit carries one packet. The two directions differ by the senders' lags.
func (w *world) transmit(from, to *machine, deliver func()) {
	if w.now < from.offNetwork || w.now < to.offNetwork || w.hostile && w.chance(0.03) {
		return
	}
	delay := w.between(50*time.Microsecond, 75*time.Microsecond) + from.lag
	w.after(delay, func() { to.onProcess(deliver) })
	if w.hostile && w.chance(0.01) {
		w.after(w.between(0, 3*time.Second), func() { to.onProcess(deliver) })
	}
}

var errTimeout = errors.New("the store did not answer")

// callStore applies a call at some moment and answers later. A call that times
// out may be applied before the answer, long after it, or never.
func (w *world) callStore(m *machine, apply func() error, done func(error)) {
	process := m.host
	answer := func(delay time.Duration, err error) {
		w.after(delay, func() {
			m.onProcess(func() {
				if m.host == process {
					done(err)
				}
			})
		})
	}
	latency := func() time.Duration {
		if w.hostile && w.chance(0.05) {
			return w.between(0, time.Second)
		}
		return w.between(100*time.Microsecond, 5*time.Millisecond)
	}
	switch {
	case w.now < m.offStore:
		answer(w.between(0, time.Second), errTimeout)
	case w.hostile && w.chance(0.03):
		w.after(w.between(0, 3*time.Second), func() { _ = apply() })
		answer(w.between(0, time.Second), errTimeout)
	default:
		w.after(latency(), func() { answer(latency(), apply()) })
	}
}

// An oracle checks every interval that anyone gets against all before it.
type oracle struct {
	// passed is the greatest Earliest so far. So After(s) has been true somewhere
	// for every s below it, and one comparison checks the order of intervals.
	passed instant.Instant
	// released is the greatest timestamp whose commit wait has ended.
	released        instant.Instant
	calls, failures int
	commits         int
	widest          time.Duration
	violation       error
}

func (w *world) violate(format string, args ...any) {
	if w.oracle.violation == nil {
		w.oracle.violation = fmt.Errorf("violation at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

// read is a call to Now on a machine, through one of its snapshots.
func (w *world) read(m *machine, s *bound.Snapshot) (instant.Interval, bool) {
	w.oracle.calls++
	now, err := s.Now(m.Read())
	if err != nil {
		w.oracle.failures++
		return now, false
	}
	w.check(m, now)
	w.oracle.widest = max(w.oracle.widest, bound.Epsilon(now))
	return now, true
}

func (w *world) check(m *machine, now instant.Interval) {
	o := &w.oracle
	switch {
	case now.Latest <= o.released:
		w.violate("%s would stamp a commit %v before one already released", m.name, o.released.Sub(now.Latest))
	case now.Latest <= o.passed:
		w.violate("%s has a Latest %v before an earlier call's Earliest", m.name, o.passed.Sub(now.Latest))
	}
	o.passed = max(o.passed, now.Earliest)
}

// probe reads every clock twice at one moment, which compares every pair in
// both orders, and moves each machine's commit wait on.
func (w *world) probe() {
	for range 2 {
		for _, m := range w.machines {
			if m.down {
				continue
			}
			if m.host != nil {
				w.read(m, &m.own)
			}
			for _, old := range [...]*bound.Snapshot{&m.orphan, &m.stalled} {
				if now, err := old.Now(m.Read()); err == nil {
					w.check(m, now)
				}
			}
			if now, ok := w.read(m, &m.shared); ok && now.Earliest > m.commit {
				w.oracle.released, m.commit = max(w.oracle.released, m.commit), now.Latest
				w.oracle.commits++
			}
		}
	}
}

func (w *world) startProbing() {
	w.every(func() time.Duration { return w.between(0, 100*time.Millisecond) }, w.probe)
}

type event struct {
	at     time.Duration
	serial uint64
	do     func()
}

type eventHeap struct {
	list   []event
	serial uint64
}

func (h *eventHeap) Len() int      { return len(h.list) }
func (h *eventHeap) Swap(i, j int) { h.list[i], h.list[j] = h.list[j], h.list[i] }
func (h *eventHeap) Push(x any)    { h.list = append(h.list, x.(event)) }

func (h *eventHeap) Less(i, j int) bool {
	a, b := h.list[i], h.list[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

func (h *eventHeap) Pop() any {
	last := h.list[len(h.list)-1]
	h.list = h.list[:len(h.list)-1]
	return last
}
