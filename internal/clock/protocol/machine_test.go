package protocol_test

import (
	"slices"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// A machine is a simulated host, and the protocol.Env of the process on it.
type machine struct {
	*world
	name   string
	config protocol.Config
	host   *protocol.Host // nil while no process runs
	timer  int            // the number of the one timer that counts

	// The counter read count at the real time since, and gains ppm.
	count, since time.Duration
	ppm          float64
	identity     bound.Identity
	wallError    time.Duration
	down         bool // off or frozen: the counter stands still, and nobody reads it

	own, shared bound.Snapshot
	orphan      bound.Snapshot  // in a deleted file that a reader still has mapped
	stalled     bound.Snapshot  // loaded by a reader that has yet to read the counter
	commit      instant.Instant // the timestamp in commit wait

	lag                          time.Duration      // added to every packet it sends
	offNetwork, offStore, paused time.Duration      // until when
	onSwap                       func(value []byte) // optional
}

func (m *machine) Read() bound.Reading {
	count := m.count
	if !m.down {
		d := m.now - m.since
		count += d + time.Duration(float64(d)*m.ppm/1e6)
	}
	return bound.Reading{Count: count, Identity: m.identity}
}

func (m *machine) Wall() instant.Instant { return dawn.Add(m.now + m.wallError) }
func (m *machine) Random() uint64        { return m.rand.Uint64() }

func (m *machine) WakeAfter(d time.Duration) {
	m.timer++
	timer := m.timer
	m.after(d+m.between(time.Microsecond, time.Millisecond), func() {
		m.onProcess(func() {
			if timer == m.timer {
				m.host.Tick()
			}
		})
	})
}

func (m *machine) Servers() (names []string) {
	for _, other := range m.machines {
		if other != m && !other.config.Daemon {
			names = append(names, other.name)
		}
	}
	return names
}

func (m *machine) Send(name string, nonce uint64) {
	server := m.machines[slices.IndexFunc(m.machines, func(s *machine) bool { return s.name == name })]
	m.transmit(m, server, func() {
		if reply, ok := server.host.Answer(nonce); ok {
			m.transmit(server, m, func() { m.host.Receive(reply) })
		}
	})
}

func (m *machine) Load(done func(store.Register, error)) {
	var got store.Register
	m.callStore(m, func() error { got = m.stored; return nil }, func(err error) { done(got, err) })
}

func (m *machine) Swap(version uint64, value []byte, done func(error)) {
	if m.onSwap != nil {
		m.onSwap(value)
	}
	m.callStore(m, func() error {
		if m.stored.Version != version {
			return store.ErrConflict
		}
		m.stored = store.Register{Version: version + 1, Value: value}
		m.writes++
		return nil
	}, done)
}

// Publish probes when the epoch changes, since that is where mistakes are brief.
func (m *machine) Publish(own, shared bound.Snapshot) {
	changed := own.Epoch != m.own.Epoch || own.Firm != m.own.Firm
	if changed {
		m.probe()
	}
	if m.chance(0.2) {
		m.stalled = m.shared
	}
	m.own, m.shared = own, shared
	if changed {
		m.probe()
	}
}

func (m *machine) Alarm(fault protocol.Fault) {
	if fault == protocol.FaultDisagreement {
		m.violate("%s has two samples that exclude each other", m.name)
	}
}

// onProcess runs do as soon as the process can run, unless there is none.
func (m *machine) onProcess(do func()) {
	switch {
	case m.host == nil:
	case m.now < m.paused:
		m.after(m.paused-m.now, func() { m.onProcess(do) })
	default:
		do()
	}
}

func (m *machine) start() {
	if m.host == nil && !m.down {
		m.own, m.paused = bound.Snapshot{}, 0
		m.host = protocol.NewHost(m.config, m, m.shared)
		m.host.Tick()
	}
}

func (m *machine) kill() { m.host = nil }

// reboot keeps the shared file, and gives the counter a value that fits it: a
// new value is arbitrary, and a near one is the hardest to tell from the old.
func (m *machine) reboot() {
	m.kill()
	m.count, m.since = max(0, m.shared.Count+m.between(-time.Second, 3*time.Second)), m.now
	m.identity = bound.Identity{Boot: m.Random(), VM: 1}
	m.orphan, m.stalled = bound.Snapshot{}, bound.Snapshot{}
}

func (m *machine) setRate(ppm float64) {
	m.count, m.since, m.ppm = m.Read().Count, m.now, ppm
}

// changeRate favours the two ends of the legal range.
func (m *machine) changeRate() {
	m.setRate(bound.CounterPPM * []float64{-1, 1, 2*m.rand.Float64() - 1}[m.rand.IntN(3)])
}

// freeze stops the machine and its counter for d, and then calls wake.
func (m *machine) freeze(d time.Duration, wake func()) {
	if m.down {
		return
	}
	m.setRate(m.ppm)
	m.down, m.paused = true, max(m.paused, m.now+d)
	m.after(d, func() {
		m.down, m.since = false, m.now
		wake()
		m.start()
	})
}

func (m *machine) powerOff(d time.Duration) {
	if !m.down {
		m.kill()
		m.freeze(d, m.reboot)
	}
}

func (m *machine) suspend(d time.Duration) { m.freeze(d, func() { m.identity.Slept += d }) }
func (m *machine) migrate(d time.Duration) { m.freeze(d, func() { m.identity.VM++ }) }

func (m *machine) available() bool {
	_, err := m.own.Now(m.Read())
	return m.host != nil && err == nil
}
