package protocol

import (
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/instant"
)

// A line is a primary's time as a function of its counter, from count onward.
type line struct {
	count time.Duration
	value instant.Instant
	slope int64         // parts per billion above the counter's rate
	firm  time.Duration // how long after count the slope has been promised
}

// lineOf undoes line.snapshot.
func lineOf(s bound.Snapshot) line {
	return line{count: s.Count, value: s.Lo.Add(bound.Grain), slope: s.Slope, firm: s.Firm}
}

func (l line) snapshot() bound.Snapshot {
	span := l.span(l.count)
	return bound.Snapshot{Count: l.count, Lo: span.Earliest, Hi: span.Latest, Slope: l.slope, Firm: l.firm}
}

func (l line) at(count time.Duration) instant.Instant {
	d, slope := count-l.count, time.Duration(l.slope)
	return l.value.Add(d + d/time.Second*slope + d%time.Second*slope/time.Second) //nolint:durationcheck // slope is a ratio
}

func (l line) span(count time.Duration) instant.Interval {
	value := l.at(count)
	return instant.Interval{Earliest: value.Add(-bound.Grain), Latest: value.Add(bound.Grain)}
}

// steer bends the line toward the wall clock. It never steps it.
func (l line) steer(now time.Duration, wall instant.Instant, firm time.Duration) line {
	const limit = bound.SteeringPPM * 1000
	value := l.at(now)
	slope := int64(max(wall, 0).Sub(value)) / int64(steeringTime/time.Second)
	return line{count: now, value: value, slope: max(-limit, min(slope, limit)), firm: min(firm, bound.MaxFirm)}
}
