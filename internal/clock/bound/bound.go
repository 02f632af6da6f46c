// Package bound is the arithmetic that turns a reading of a host's counter into
// an interval that contains cluster time. It reads no clock.
package bound

import (
	"errors"
	"time"

	"github.com/tejime/tejime/internal/instant"
)

// These rates are the same on every host of a cluster. Changing one needs new
// versions of the packet and of the shared file.
const (
	// CounterPPM is how far a host's counter may run from real time.
	CounterPPM = 200
	// SteeringPPM is how hard a primary may steer toward its wall clock. It
	// exceeds CounterPPM so that steering can always win.
	SteeringPPM = 250
	// DriftPPM is how fast cluster time can leave a host's counter:
	// (1+counter)(1+steering)/(1-counter) - 1, rounded up.
	DriftPPM = 651
)

const (
	// Grain covers one step of the coarsest supported counter, the ACPI timer's 279 ns.
	Grain = 300 * time.Nanosecond
	// MaxInstant is in the year 2225. It leaves room to add maxAge without overflow.
	MaxInstant instant.Instant = 1<<63 - 1<<60
	// MaxFirm limits Snapshot.Firm, so that its product with a slope fits in 64 bits.
	MaxFirm = time.Hour

	maxAge time.Duration = 1 << 58 // nine years
	// sleepNoise is far above the error in measuring Identity.Slept, and far
	// below the length of any suspend.
	sleepNoise = time.Millisecond
)

// The reasons why a snapshot gives no interval.
var (
	ErrNoSnapshot = errors.New("no time has been published on this host")
	ErrDisrupted  = errors.New("the published time is from before a reboot, suspend or migration, " +
		"or from a process with another time namespace or other access to /dev/vmclock0")
	ErrExpired = errors.New("the published time has expired")
)

// An Identity names one unbroken run of a host's counter. Counter values can be
// compared only within one.
type Identity struct {
	Boot  uint64        // a hash of the boot id and the time namespace's offsets
	VM    uint64        // follows the hypervisor's disruption marker; 0 without one
	Slept time.Duration // the time spent suspended since boot
}

// Continues reports whether the counter has run unbroken since earlier.
func (id Identity) Continues(earlier Identity) bool {
	return id.Boot == earlier.Boot && !id.Migrated(earlier) && !id.Suspended(earlier)
}

// Migrated reports whether the hypervisor has announced a disruption since earlier.
func (id Identity) Migrated(earlier Identity) bool { return earlier.VM != 0 && id.VM != earlier.VM }

// Suspended reports whether the host has slept since earlier.
func (id Identity) Suspended(earlier Identity) bool {
	return (id.Slept - earlier.Slept).Abs() > sleepNoise
}

// A Reading is a counter value, and the identity that held just after it was read.
type Reading struct {
	Count    time.Duration
	Identity Identity
}

// A Snapshot says that cluster time was within [Lo, Hi] when the counter read Count.
type Snapshot struct {
	Identity Identity
	Cluster  uint64 // drawn by the first primary of a store
	Epoch    uint64 // 0 means that there is no snapshot
	Count    time.Duration
	Lo, Hi   instant.Instant
	// Ceiling ends the snapshot's life: no interval reaches it.
	Ceiling instant.Instant

	// On the primary's host, cluster time is a known function of the counter.
	// The primary promises to keep Slope, in parts per billion, for Firm after
	// Count, and until then the interval does not widen. Elsewhere both are 0.
	Slope int64
	Firm  time.Duration
}

// Slack is how far cluster time may move from a counter that advances by d.
func Slack(d time.Duration) time.Duration {
	const million = 1_000_000
	return d/million*DriftPPM + (d%million*DriftPPM+million-1)/million + Grain
}

// Sane reports whether s is within the ranges for which the arithmetic cannot
// overflow. Whatever arrives from a file or the network has to pass it.
func (s *Snapshot) Sane() bool {
	return s.Count >= 0 && 0 <= s.Lo && s.Lo <= s.Hi && s.Hi <= MaxInstant && s.Ceiling <= MaxInstant &&
		0 <= s.Firm && s.Firm <= MaxFirm && -SteeringPPM*1000 <= s.Slope && s.Slope <= SteeringPPM*1000
}

// Now returns the interval at r, which must have been read after s was loaded.
func (s *Snapshot) Now(r Reading) (instant.Interval, error) {
	switch {
	case s.Epoch == 0:
		return instant.Interval{}, ErrNoSnapshot
	case !r.Identity.Continues(s.Identity) || r.Count < s.Count:
		return instant.Interval{}, ErrDisrupted
	case r.Count-s.Count > maxAge:
		return instant.Interval{}, ErrExpired
	}
	span := s.Span(r.Count)
	if span.Latest >= s.Ceiling {
		return instant.Interval{}, ErrExpired
	}
	return span, nil
}

// Span is the interval at a later count, with none of Now's checks.
func (s *Snapshot) Span(count time.Duration) instant.Interval {
	age := count - s.Count
	firm := min(age, s.Firm)
	shift := age + firm*time.Duration(s.Slope)/time.Second
	slack := Slack(age - firm)
	return instant.Interval{Earliest: s.Lo.Add(shift - slack), Latest: s.Hi.Add(shift + slack)}
}

// Advance restates s at a later count, without any promise about the slope.
func (s *Snapshot) Advance(count time.Duration) Snapshot {
	span := s.Span(count)
	next := *s
	next.Count, next.Lo, next.Hi, next.Slope, next.Firm = count, span.Earliest, span.Latest, 0, 0
	return next
}

// Epsilon is half the interval's width.
func Epsilon(i instant.Interval) time.Duration { return i.Latest.Sub(i.Earliest) / 2 }

// Midpoint is the interval's best guess.
func Midpoint(i instant.Interval) instant.Instant { return i.Earliest.Add(Epsilon(i)) }

// Until estimates how long after now it will be until Earliest exceeds t. The
// caller has to check again after waiting.
func Until(now instant.Interval, t instant.Instant) time.Duration {
	gap := min(t.Sub(now.Earliest), maxAge)
	return gap + Slack(gap)
}
