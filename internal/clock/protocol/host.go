// Package protocol is the cluster clock as a state machine: one [Host] per
// machine, with no goroutine, socket or clock of its own.
//
// It keeps one promise. If a call to Now finished before another began, on any
// hosts, the second's Latest exceeds the first's Earliest.
//
// # How
//
// A primary owns a line: a continuous function of its counter, with a slope
// within bound.SteeringPPM of 1. Cluster time is the line of the last epoch that
// settled. One stored record, changed only by compare-and-swap, names that
// epoch and holds a ceiling, which never falls. Other hosts sample the primary
// and widen what they learnt as it ages. No interval reaches the ceiling that
// came with it.
//
// A successor replaces a record whose ceiling is P, and settles only when it
// knows that the old line has passed P (a dead primary's line is taken to run
// on). By then every snapshot of an older epoch has expired, having returned
// nothing above P, and the new line is above P. Until then it serves an
// interval that contains both lines, or nothing. So two calls either contain
// the same rising line or are separated by P. A deposed primary need not know
// it: its replies stay true up to a ceiling that it can no longer raise.
//
// The argument needs counters that keep within bound.CounterPPM or change their
// identity, and a linearizable store. It needs nothing of wall clocks, message
// delays, pauses or failure detection.
package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// Env is a host's view of the world. No method may block or call the Host.
type Env interface {
	Read() bound.Reading
	Wall() instant.Instant
	// Random must be unpredictable to anyone who can send packets to the host.
	Random() uint64
	// WakeAfter asks for a call to Tick, in place of any earlier request.
	WakeAfter(d time.Duration)

	// Servers are the addresses of the other hosts that may be primary.
	Servers() []string
	// Send passes nonce to the server's Answer, and the reply to this host's
	// Receive. Either may be lost, delayed or repeated.
	Send(server string, nonce uint64)

	// Load and Swap act on the clock's register as store.Registers does. Each
	// calls done exactly once, later, under the same exclusion as Host's methods.
	Load(done func(store.Register, error))
	Swap(version uint64, value []byte, done func(error))

	// Publish replaces the snapshot for this process, and the one in the file
	// that other processes read and that outlives it.
	Publish(own, shared bound.Snapshot)
	// Alarm reports evidence against the clock's assumptions.
	Alarm(Fault)
}

// A Fault is a kind of evidence against a counter.
type Fault string

// The faults that the protocol itself can see.
const (
	FaultDisagreement Fault = "disagreement" // two samples of one epoch exclude each other
	FaultSuspend      Fault = "suspend"
	FaultMigration    Fault = "migration"
)

// A Role is what a host does for the clock.
type Role string

// The roles.
const (
	RoleFollower Role = "follower"      // samples the primary
	RoleWarm     Role = "warm_takeover" // serves a widening interval until it settles
	RoleCold     Role = "cold_takeover" // serves nothing until it settles
	RolePrimary  Role = "primary"
)

var errNoPrimary = errors.New("no time primary answers; check that UDP is open to the nodes' ports and that all hosts have the same secret")

// A Host is one machine's part in the clock. Its methods must not run concurrently.
type Host struct {
	config   Config
	env      Env
	identity bound.Identity
	snapshot bound.Snapshot
	sampler  sampler
	register register
	term     *term // nil unless the host is primary or is trying to be
}

// NewHost returns a host that starts work at its first Tick. left is the shared
// snapshot of the host's previous process, which must have ended, or zero.
func NewHost(config Config, env Env, left bound.Snapshot) *Host {
	now := env.Read()
	h := &Host{config: config.withDefaults(), env: env, identity: now.Identity}
	if now.Identity.Continues(left.Identity) && left.Count <= now.Count {
		h.snapshot = left
	}
	return h
}

// Tick does whatever is due. Extra calls are harmless.
func (h *Host) Tick() {
	now := h.read()
	next := now + h.config.Renew // often enough to notice a change of identity
	if h.term != nil {
		next = min(next, h.lead(now))
	}
	if !h.config.Daemon {
		next = min(next, h.tendRegister(now))
	}
	if !h.config.Lone && !h.leading() {
		next = min(next, h.poll(now))
	}
	h.env.WakeAfter(next - now)
}

// read is the only way to the counter, so that nothing measured before a
// disruption is ever combined with a count from after it.
func (h *Host) read() time.Duration {
	now := h.env.Read()
	if now.Identity.Continues(h.identity) {
		return now.Count
	}
	if now.Identity.Suspended(h.identity) {
		h.env.Alarm(FaultSuspend)
	} else {
		h.env.Alarm(FaultMigration)
	}
	h.identity, h.term, h.sampler = now.Identity, nil, sampler{}
	h.register = register{busy: h.register.busy}
	h.publish(bound.Snapshot{}, now.Count)
	return now.Count
}

func (h *Host) publish(s bound.Snapshot, now time.Duration) {
	h.snapshot = s
	shared := s
	if s.Epoch != 0 {
		shared.Ceiling = h.lend(s.Span(now), s.Ceiling)
	}
	h.env.Publish(s, shared)
}

// lend is the ceiling for anyone outside this process. A lone node keeps it
// close, so that after a reboot it has only that long to wait.
func (h *Host) lend(now instant.Interval, ceiling instant.Instant) instant.Instant {
	if h.config.Lone {
		return min(ceiling, now.Latest.Add(loneLease))
	}
	return ceiling
}

// leading reports whether the store has confirmed this host's term.
func (h *Host) leading() bool { return h.term != nil && h.term.confirmed }

// Role returns what the host is doing.
func (h *Host) Role() Role {
	switch {
	case !h.leading():
		return RoleFollower
	case h.term.settled:
		return RolePrimary
	case h.term.warm:
		return RoleWarm
	default:
		return RoleCold
	}
}

// Source returns the server behind the last sample, and that sample's round trip.
func (h *Host) Source() (server string, roundTrip time.Duration) {
	return h.sampler.source, h.sampler.roundTrip
}

// Obstacle explains, for an operator, why the host may have no time.
func (h *Host) Obstacle() error {
	switch {
	case h.register.err != nil:
		return fmt.Errorf("the clock's record in the store: %w", h.register.err)
	case h.term != nil && h.term.refusal != nil:
		return h.term.refusal
	case h.Role() == RoleCold:
		wait := max(0, h.term.untilClear(h.env.Read().Count))
		return fmt.Errorf("waiting %v for the time that the last primary lent out to expire", wait.Round(time.Millisecond))
	case h.term != nil || h.config.Lone:
		return errors.New("waiting for the store to confirm the clock's record")
	case h.register.known && h.register.record.Base < h.register.record.Epoch:
		return errors.New("waiting for a new time primary to finish taking over")
	default:
		return errNoPrimary
	}
}
