package engine

import (
	"sync/atomic"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
)

// A timekeeper reads the clock, and remembers enough of it that everything but
// new commits goes on while time is unavailable.
type timekeeper struct {
	clock  Clock
	sched  sched.Scheduler
	offset atomic.Int64 // cluster time less the scheduler's, when last known
	past   atomic.Int64 // everything before this is certainly past
}

func (k *timekeeper) init(clock Clock, s sched.Scheduler) {
	k.clock, k.sched = clock, s
	k.offset.Store(s.Wall().UnixNano() - int64(s.Elapsed()))
}

func (k *timekeeper) read() (instant.Interval, error) {
	now, err := k.clock.Now()
	if err == nil {
		k.notePast(now.Earliest)
	}
	return now, err
}

// estimate is good for retries, deadlines and the history, never for a commit.
func (k *timekeeper) estimate() instant.Instant {
	elapsed := int64(k.sched.Elapsed())
	now, err := k.read()
	if err != nil {
		return instant.Instant(k.offset.Load() + elapsed)
	}
	k.offset.Store(int64(now.Latest) - elapsed)
	return now.Latest
}

// after reports whether s is certainly past.
func (k *timekeeper) after(s instant.Instant) bool {
	if k.past.Load() > int64(s) {
		return true
	}
	now, err := k.read()
	return err == nil && now.Earliest > s
}

func (k *timekeeper) notePast(earliest instant.Instant) {
	// A lost race only forgets a little, and what stays is still true.
	if old := k.past.Load(); int64(earliest) > old {
		k.past.CompareAndSwap(old, int64(earliest))
	}
}
