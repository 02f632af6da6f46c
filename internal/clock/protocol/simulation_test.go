package protocol_test

import (
	"bytes"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/protocol"
)

var (
	seeds     = flag.Uint64("seeds", 60, "how many seeds each simulation runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
)

const abuseTime = 2 * time.Minute

// newCluster has three servers and two daemons, each at a pace of its own.
func newCluster(seed uint64) *world {
	w := newWorld(seed)
	for i := range 5 {
		w.add(protocol.Config{
			Daemon:  i >= 3,
			Poll:    w.between(200*time.Millisecond, time.Second),
			Horizon: w.between(2*time.Second, 15*time.Second),
		})
	}
	return w
}

// newLoneNode has one server on a store of its own, and two daemons.
func newLoneNode(seed uint64) *world {
	w := newWorld(seed)
	w.add(protocol.Config{Lone: true})
	for range 2 {
		w.add(protocol.Config{Daemon: true, Poll: 300 * time.Millisecond})
	}
	return w
}

// abuse does every legal kind of harm, most of it to the primary.
func (w *world) abuse() {
	w.hostile = true
	w.startProbing()
	calm := w.between(time.Second, 8*time.Second)
	w.every(func() time.Duration { return w.between(0, calm) }, func() {
		victim := w.primary()
		if victim == nil || w.chance(0.6) {
			victim = w.machines[w.rand.IntN(len(w.machines))]
		}
		if w.hostile {
			w.harm(victim, w.between(0, []time.Duration{time.Second, 5 * time.Second, 30 * time.Second}[w.rand.IntN(3)]))
		}
	})
	w.run(abuseTime)
	w.hostile = false
}

func (w *world) harm(m *machine, d time.Duration) {
	harms := []func(){
		func() { m.offNetwork = w.now + d },
		func() { m.offNetwork = w.now + 2*d },
		func() { m.offStore = w.now + d },
		func() { m.offNetwork, m.offStore = w.now+d, w.now+d },
		func() { m.paused = max(m.paused, w.now+d) },
		func() { m.lag = d / 5000 },
		func() { m.wallError = w.between(-time.Hour, time.Hour) },
		func() { m.wallError = w.between(-time.Second, time.Second) },
		func() { m.kill(); w.after(d, m.start) },
		func() { m.kill(); m.orphan, m.shared = m.shared, bound.Snapshot{}; w.after(d/10, m.start) },
		func() { m.powerOff(d) },
		func() { m.suspend(d + 10*time.Millisecond) },
		func() { m.migrate(d) },
		m.changeRate,
		func() {
			for _, each := range w.machines[:len(w.machines)-1] {
				each.powerOff(w.between(0, d+1))
			}
		},
	}
	harms[w.rand.IntN(len(harms))]()
}

func simulate(t *testing.T, build func(seed uint64) *world) {
	var calls, failures, commits int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := build(seed)
		w.abuse()
		w.run(80 * time.Second) // the longest harm, and then a cold takeover
		if w.oracle.violation != nil {
			t.Fatalf("%v; replay with -first-seed %d -seeds 1", w.oracle.violation, seed)
		}
		for _, m := range w.machines {
			if !m.available() {
				t.Fatalf("seed %d: %s has no time long after the last fault: %v", seed, m.name, m.host.Obstacle())
			}
		}
		calls, failures, commits = calls+w.oracle.calls, failures+w.oracle.failures, commits+w.oracle.commits
	}
	if failures > calls/2 {
		t.Errorf("%d of %d calls failed, so the run shows little", failures, calls)
	}
	t.Logf("%d calls to Now, of which %d failed, and %d commit waits", calls, failures, commits)
}

func TestSimulatedClusterKeepsOrder(t *testing.T)  { simulate(t, newCluster) }
func TestSimulatedLoneNodeKeepsOrder(t *testing.T) { simulate(t, newLoneNode) }

// Random faults seldom line up like this. A successor with a stale snapshot starts
// a line far below the old one, and loses the store just as it tries to settle. A
// third server, which never heard of it, takes over from the old line.
func TestSimulatedClusterWhoseSettlementFails(t *testing.T) {
	w := settled(t, protocol.Config{}, protocol.Config{}, protocol.Config{})
	first := w.primary()
	others := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m == first })
	stale, fresh := others[0], others[1]
	first.setRate(bound.CounterPPM)
	fresh.setRate(bound.CounterPPM)
	stale.setRate(-bound.CounterPPM)
	first.wallError, stale.wallError, stale.offNetwork = time.Hour, -time.Hour, time.Hour
	w.run(30 * time.Second)

	first.powerOff(time.Hour)
	fresh.offStore = time.Hour
	stale.onSwap = func(value []byte) {
		if bytes.Contains(value, []byte(`"base":2`)) {
			stale.offStore, fresh.offStore = time.Hour, 0
		}
	}
	w.run(15 * time.Second)
	if !stale.available() || !fresh.available() || fresh.own.Epoch != stale.own.Epoch+1 {
		t.Error("the two successors did not serve side by side")
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	a, b := newCluster(7), newCluster(7)
	a.abuse()
	b.abuse()
	if a.oracle != b.oracle || string(a.stored.Value) != string(b.stored.Value) {
		t.Errorf("two runs of a seed differ:\n%+v\n%+v", a.oracle, b.oracle)
	}
}

// The assumptions are all needed, and the simulation is sharp enough to show it.
func TestBrokenAssumptionBreaksOrder(t *testing.T) {
	for name, breakIt := range map[string]func(*world){
		"a freeze with no marker": func(w *world) { w.machines[3].freeze(time.Second, func() {}) },
		"five times the drift":    func(w *world) { w.machines[3].setRate(5 * bound.CounterPPM) },
		"a store that rolls back": func(w *world) {
			backup := w.stored
			w.after(40*time.Second, func() {
				w.stored = backup
				for _, m := range w.machines {
					m.wallError = -time.Hour
					m.powerOff(time.Second)
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				w := newCluster(seed)
				w.after(10*time.Second, func() { breakIt(w) })
				if w.abuse(); w.oracle.violation != nil {
					return
				}
			}
			t.Error("no seed found a violation")
		})
	}
}

func BenchmarkSimulatedMinute(b *testing.B) {
	w := newWorld(1)
	for range 3 {
		w.add(protocol.Config{Poll: time.Second, Renew: time.Second})
	}
	for b.Loop() {
		w.run(time.Minute)
	}
}
