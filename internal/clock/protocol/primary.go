package protocol

import (
	"fmt"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/instant"
)

// nanosAboveCeiling puts the whole of a new line's first interval above the old ceiling.
const nanosAboveCeiling = instant.Instant(2*bound.Grain + 1)

// A term is one host's hold on one epoch.
type term struct {
	cluster, epoch, owner uint64
	// replaced is the ceiling of the record that this term replaced.
	replaced instant.Instant
	// known times the wait for the old line to pass replaced. In a warm term it
	// contains both that line and the new one, and is served meanwhile.
	known bound.Snapshot
	warm  bool

	line    line
	hasLine bool  // the wait is over, so the next write settles
	refusal error // why the line has not started although the wait is over

	// What the store has confirmed.
	confirmed, settled bool
	ceiling            instant.Instant
}

// untilClear is positive until the old line is known to have passed its ceiling.
func (t *term) untilClear(now time.Duration) time.Duration {
	span := t.known.Span(now)
	if span.Earliest > t.replaced {
		return 0
	}
	return bound.Until(span, t.replaced)
}

// lowestLine is the lowest that a warm term may go on with. Any higher one could
// be ahead of the old line, and so shorten the waits that span the takeover.
func (t *term) lowestLine() line {
	return line{count: t.known.Count, value: t.known.Lo.Add(bound.Grain)}
}

// span is the interval that the term stands for at a count.
func (t *term) span(now time.Duration) instant.Interval {
	if t.warm && !t.settled {
		return t.known.Span(now)
	}
	return t.line.span(now)
}

func (t *term) serving() bool { return t.settled || t.confirmed && t.warm }

// renewal is the record to write over old: a claim, a heartbeat, a higher
// ceiling and the settlement, as far as each applies.
func (t *term) renewal(now time.Duration, old record, config Config) record {
	next := old
	next.Cluster, next.Epoch, next.Owner = t.cluster, t.epoch, t.owner
	if t.warm || t.hasLine {
		span := t.span(now)
		next.Floor = span.Earliest
		next.Ceiling = max(old.Ceiling, span.Latest.Add(config.Horizon))
	}
	if t.hasLine {
		next.Base = t.epoch
	}
	if !config.Lone {
		next.Lease = 0
	} else if t.hasLine && next.Floor > t.replaced {
		next.Lease = loneLease // every longer lease of an earlier primary has expired
	}
	return next
}

// lead moves the term on, and returns when to come back.
func (h *Host) lead(now time.Duration) time.Duration {
	t := h.term
	if !t.hasLine {
		if wait := t.untilClear(now); wait > 0 {
			return now + wait
		}
		h.startLine(now)
	}
	if !t.settled {
		return now + h.config.Renew
	}
	if now >= t.line.count+t.line.firm {
		t.line = t.line.steer(now, h.env.Wall(), h.config.steerPause())
		h.publishTerm(now)
	}
	return t.line.count + t.line.firm
}

// startLine runs once in a term: a write that settles on the line may land even
// after it was reported as failed.
func (h *Host) startLine(now time.Duration) {
	t := h.term
	start := t.lowestLine().at(now)
	if !t.warm {
		wall := h.env.Wall()
		t.refusal = h.checkJump(wall)
		if t.refusal != nil {
			return
		}
		start = max(t.replaced+nanosAboveCeiling, wall)
	}
	t.line, t.hasLine = line{count: now, value: start}, true
	h.register.due = now
}

func (h *Host) checkJump(wall instant.Instant) error {
	stored := h.term.replaced
	if wall > bound.MaxInstant.Add(-h.config.Horizon) {
		return fmt.Errorf("the wall clock reads %v, which is past the range of cluster time; correct it", wall)
	}
	jumpsForward := stored != 0 && wall > stored
	if jumpsForward && wall.Sub(stored) > h.config.MaxJump {
		return fmt.Errorf("the wall clock reads %v but the cluster last ran at %v, and a jump forward cannot be undone; "+
			"correct the wall clock or, if it is right, start once with --clock-max-jump %dh",
			wall, stored, wall.Sub(stored)/time.Hour+24)
	}
	return nil
}

func (h *Host) publishTerm(now time.Duration) {
	t := h.term
	if !t.serving() {
		return
	}
	s := t.known
	if t.settled {
		s = t.line.snapshot()
	}
	s.Identity, s.Cluster, s.Epoch, s.Ceiling = h.identity, t.cluster, t.epoch, t.ceiling
	h.publish(s, now)
}

// Answer returns the reply to a request, if this host has one to give.
func (h *Host) Answer(nonce uint64) (Reply, bool) {
	now := h.read()
	t := h.term
	if t == nil || !t.serving() {
		return Reply{}, false
	}
	span := t.span(now)
	return Reply{Nonce: nonce, Cluster: t.cluster, Epoch: t.epoch, Time: span, Ceiling: h.lend(span, t.ceiling)}, true
}
