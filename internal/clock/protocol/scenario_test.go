package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/store"
)

const month = 30 * 24 * time.Hour

// settled returns a quiet world in which every machine has time, with the
// oracle's counts at zero. The oracle's verdict is checked when the test ends.
func settled(t *testing.T, configs ...protocol.Config) *world {
	t.Helper()
	w := newWorld(1)
	for _, config := range configs {
		w.add(config)
	}
	w.run(5 * time.Second)
	w.startProbing()
	w.oracle.failures, w.oracle.widest = 0, 0
	t.Cleanup(func() {
		if w.oracle.violation != nil {
			t.Error(w.oracle.violation)
		}
	})
	return w
}

func settledCluster(t *testing.T) *world {
	return settled(t, protocol.Config{}, protocol.Config{}, protocol.Config{}, protocol.Config{Daemon: true})
}

// skip lets time pass while nothing runs.
func (w *world) skip(d time.Duration) {
	w.now += d
	for i := range w.events.list {
		w.events.list[i].at += d
	}
}

func (m *machine) offset() time.Duration {
	return bound.Midpoint(m.own.Span(m.Read().Count)).Sub(dawn.Add(m.now))
}

func (m *machine) epsilon() time.Duration { return bound.Epsilon(m.own.Span(m.Read().Count)) }

func TestFaultsThatCostNoCall(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(*world)
		widest time.Duration
	}{
		"none":             {func(*world) {}, 200 * time.Microsecond},
		"the primary dies": {func(w *world) { w.primary().powerOff(time.Hour) }, 8 * time.Millisecond},
		"its successor dies too": {func(w *world) {
			w.primary().powerOff(time.Hour)
			w.after(3*time.Second, func() { w.primary().powerOff(time.Hour) })
		}, 10 * time.Millisecond},
		"the store is away for 8 s": {func(w *world) {
			for _, m := range w.machines {
				m.offStore = w.now + 8*time.Second
			}
		}, 200 * time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			w := settledCluster(t)
			c.fault(w)
			w.run(20 * time.Second)
			if w.oracle.failures > 0 || w.oracle.widest > c.widest {
				t.Errorf("%d calls failed and epsilon reached %v; want none, and at most %v", w.oracle.failures, w.oracle.widest, c.widest)
			}
			if got := w.machines[3].epsilon(); got > 200*time.Microsecond {
				t.Errorf("epsilon is still %v", got)
			}
		})
	}
}

// A successor could not settle before the ceiling, however soon it took over. So a
// primary that stops hands nothing over, and leaves its line to its next process.
func TestPrimaryThatIsBackWithinASecondCostsLittlePrecision(t *testing.T) {
	w := settledCluster(t)
	primary := w.primary()
	primary.kill()
	w.after(time.Second, primary.start)
	w.run(20 * time.Second)
	if w.primary() != primary || w.oracle.widest > time.Millisecond {
		t.Errorf("%s is the primary, and epsilon reached %v", w.primary().name, w.oracle.widest)
	}
}

// A jump ahead would shorten every wait that spans it.
func TestTakeoverDoesNotMoveTimeAhead(t *testing.T) {
	const lag, outage = 80 * time.Millisecond, 15 * time.Second
	for name, lags := range map[string]struct{ request, reply time.Duration }{
		"slow requests": {request: lag},
		"slow replies":  {reply: lag},
	} {
		t.Run(name, func(t *testing.T) {
			w := settledCluster(t)
			for _, m := range w.machines {
				m.lag = lags.request
			}
			old := w.primary()
			old.lag = lags.reply
			w.run(2 * time.Minute) // Earlier samples were too good to mislead.
			before := old.offset()
			old.powerOff(time.Hour)
			w.run(outage)
			if gain := w.primary().offset() - before; gain > bound.Slack(outage) || w.oracle.failures > 0 {
				t.Errorf("cluster time gained %v on real time, and %d calls failed", gain, w.oracle.failures)
			}
		})
	}
}

func TestFollowersLeaveADeposedPrimaryThatStillAnswers(t *testing.T) {
	w := settledCluster(t)
	deposed := w.primary()
	deposed.offStore = w.now + time.Hour
	w.run(5 * time.Second)
	if source, _ := w.machines[3].host.Source(); source == deposed.name {
		t.Error("the daemon still samples the deposed primary")
	}
}

func TestTimeNeverFallsWhenAllNodesRestartWithWallClocksBehind(t *testing.T) {
	w := settledCluster(t)
	w.run(time.Second)
	for _, m := range w.machines {
		m.wallError = -time.Hour
		m.powerOff(time.Second)
	}
	before := w.oracle.passed
	w.run(12 * time.Second)
	for _, m := range w.machines {
		if now, ok := w.read(m, &m.own); !ok || now.Earliest <= before {
			t.Errorf("%s has %v (available: %v) after the cluster had passed %v", m.name, now, ok, before)
		}
	}
}

func TestLoneNodeIsReadySoonAfterAnyRestart(t *testing.T) {
	const atOnce, soon = 50 * time.Millisecond, 2 * time.Second
	for name, c := range map[string]struct {
		away        func(*machine) // returns as the machine comes back
		ready, skew time.Duration
	}{
		"kill":             {func(m *machine) { m.kill(); m.run(time.Second); m.start() }, atOnce, 5 * time.Millisecond},
		"a month stopped":  {func(m *machine) { m.kill(); m.skip(month); m.start() }, atOnce, time.Millisecond},
		"a quick reboot":   {func(m *machine) { m.powerOff(time.Second); m.run(time.Second) }, soon, 10 * time.Second},
		"a month off":      {func(m *machine) { m.powerOff(time.Second); m.skip(month); m.run(time.Second) }, soon, time.Millisecond},
		"a laptop's sleep": {func(m *machine) { m.suspend(time.Hour); m.run(time.Hour) }, soon, time.Millisecond},
		"a lost file":      {func(m *machine) { m.kill(); m.shared = bound.Snapshot{}; m.start() }, soon, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			m := settled(t, protocol.Config{Lone: true}).machines[0]
			for range 2 { // the second restart must find what the first one needed
				c.away(m)
				m.run(c.ready)
				if !m.available() {
					t.Fatalf("not ready after %v: %v", c.ready, m.host.Obstacle())
				}
				if m.epsilon() > 2*time.Microsecond || m.offset().Abs() > 2*c.skew {
					t.Errorf("epsilon is %v and time is %v from UTC", m.epsilon(), m.offset())
				}
			}
		})
	}
}

func TestLoneNodeWaitsInFullAfterACluster(t *testing.T) {
	w := settled(t, protocol.Config{}, protocol.Config{Daemon: true})
	m := w.machines[0]
	m.config.Lone = true
	for range 2 { // a takeover that is cut short does not shorten the next
		m.powerOff(time.Millisecond)
		w.run(3 * time.Second)
		if m.available() {
			t.Fatal("the node serves while the daemon's long lease may be alive")
		}
	}
	if w.run(10 * time.Second); !m.available() {
		t.Error(m.host.Obstacle())
	}
}

func TestIdleLoneNodeWritesSeldom(t *testing.T) {
	w := settled(t, protocol.Config{Lone: true})
	before := w.writes
	w.run(time.Minute)
	if writes := w.writes - before; writes > 21 || w.oracle.failures > 0 || w.oracle.widest > 2*time.Microsecond {
		t.Errorf("a minute took %d writes, %d calls failed and epsilon reached %v", writes, w.oracle.failures, w.oracle.widest)
	}
}

func TestSteeringFollowsUTC(t *testing.T) {
	m := settled(t, protocol.Config{Lone: true}).machines[0]
	m.setRate(-bound.CounterPPM)
	m.wallError = 20 * time.Millisecond
	m.run(15 * time.Minute)
	if got := m.offset() - m.wallError; got.Abs() > 3*time.Millisecond {
		t.Errorf("cluster time is %v from the wall clock", got)
	}
}

func TestWallClockFarAheadNeedsConfirmation(t *testing.T) {
	m := settled(t, protocol.Config{Lone: true}).machines[0]
	m.wallError = 24 * month
	m.powerOff(time.Second)
	m.run(time.Minute)
	if m.available() || !strings.Contains(m.host.Obstacle().Error(), "--clock-max-jump 17304h") {
		t.Fatalf("available: %v; obstacle: %v", m.available(), m.host.Obstacle())
	}
	m.kill()
	m.config.MaxJump = 17304 * time.Hour
	m.start()
	if m.run(2 * time.Second); !m.available() {
		t.Error(m.host.Obstacle())
	}
}

func TestDaemonFollowsAReplacedStore(t *testing.T) {
	w := newWorld(1)
	node, daemon := w.add(protocol.Config{Lone: true}), w.add(protocol.Config{Daemon: true})
	for range 3 {
		w.run(time.Second)
		node.kill()
		node.start()
	}
	node.kill()
	w.run(time.Second)
	w.stored = store.Register{}
	node.start()
	if w.run(2 * time.Second); !daemon.available() || daemon.own.Epoch != 1 {
		t.Errorf("available: %v in epoch %d", daemon.available(), daemon.own.Epoch)
	}
}

func TestUnreadableRecordIsLeftAlone(t *testing.T) {
	for value, want := range map[string]string{
		`{"format":2,"epoch":"new"}`:         "format 2",
		`{"format":1,"epoch":1,"base":2}`:    "damaged",
		`{"format":1,"epoch":1,"floor":"x"}`: "damaged",
		``:                                   "damaged",
	} {
		w := newWorld(1)
		w.stored = store.Register{Version: 1, Value: []byte(value)}
		m := w.add(protocol.Config{Lone: true})
		w.run(time.Minute)
		if w.writes > 0 || !strings.Contains(m.host.Obstacle().Error(), want) {
			t.Errorf("%s: %d writes; obstacle: %v", value, w.writes, m.host.Obstacle())
		}
	}
}
