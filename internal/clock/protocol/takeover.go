package protocol

import (
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
)

// considerTakeover returns a term to claim, or nil while the primary may yet be
// alive. quiet is how long the record has been seen not to change.
func (h *Host) considerTakeover(now, quiet time.Duration) *term {
	old, s := h.register.record, h.snapshot
	t := &term{cluster: old.Cluster, epoch: old.Epoch + 1, replaced: old.Ceiling}
	patience := h.config.patience(false)

	// Only a snapshot from the base epoch on is sure to contain cluster time.
	current := s.Epoch != 0 && s.Epoch >= old.Base && s.Epoch <= old.Epoch
	switch {
	case old.Epoch == 0:
		t.cluster, patience = h.env.Random(), 0
		t.known = bound.Snapshot{Count: now, Lo: 2 * nanosAboveCeiling, Hi: 2 * nanosAboveCeiling}
	case current && s.Firm > 0 && s.Epoch == old.Epoch:
		// The primary was this host's previous process, and its last snapshot is
		// the line itself. Going on with that line changes nothing for anyone. If
		// it has passed the ceiling, a new one can start at once, closer to UTC.
		t.known, patience = s, 0
		if t.untilClear(now) > 0 {
			t.line, t.hasLine = lineOf(s), true
		}
	case current && !h.config.Lone && bound.Epsilon(s.Span(now)) <= maxWarmEpsilon:
		t.known, t.warm, patience = s.Advance(now), true, h.config.patience(true)
	default:
		t.known = h.coldBound()
	}
	if quiet < patience {
		return nil
	}
	t.owner = h.env.Random()
	return t
}

// coldBound starts the wait of a host that knows nothing but the record.
func (h *Host) coldBound() bound.Snapshot {
	old := h.register.record
	from := old.Floor
	if h.config.Lone && old.Lease > 0 {
		// The last primary has stopped, and what it lent out expires within the
		// lease. That is all the wait is for, so it can be cut to that length.
		from = max(from, old.Ceiling.Add(-old.Lease-2*bound.Grain))
	}
	return bound.Snapshot{Count: h.register.firstSeen, Lo: from, Hi: from}
}
