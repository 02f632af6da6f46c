package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
)

// timeless is how often to ask for the time while it is unavailable, and nothing becomes past.
const timeless = 250 * time.Millisecond

// A timekeeper reads the clock, and remembers enough of it that everything but
// new commits goes on while time is unavailable.
type timekeeper struct {
	clock  Clock
	sched  sched.Scheduler
	watch  sync.Once
	known  chan struct{} // closed at the first reading
	offset atomic.Int64  // cluster time less the scheduler's, when last known
	past   atomic.Int64  // everything before this is certainly past
}

// start waits a moment for this process's first reading. The wall clock is no
// substitute: estimates are stored, and one from the future would stall every
// later commit in its partition.
func (k *timekeeper) start(ctx context.Context) error {
	if _, err := k.read(); err == nil || k.offset.Load() != 0 {
		return nil
	}
	k.watch.Do(func() {
		k.known = make(chan struct{})
		k.clock.WhenAfter(0, func() { close(k.known) })
	})
	ctx, cancel := k.sched.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = k.sched.Wait(ctx, k.known) // The reading below says better why there is no time.
	_, err := k.read()
	return err
}

func (k *timekeeper) read() (instant.Interval, error) {
	now, err := k.clock.Now()
	if err == nil {
		// In this order, a pause between the two readings makes estimates late, never early.
		k.offset.Store(int64(now.Latest) - int64(k.sched.Elapsed()))
		k.notePast(now.Earliest)
	}
	return now, err
}

// estimate is good for retries, deadlines and the history, never for a commit.
func (k *timekeeper) estimate() instant.Instant {
	if now, err := k.read(); err == nil {
		return now.Latest
	}
	return instant.Instant(k.offset.Load()).Add(k.sched.Elapsed())
}

// after reports whether s is certainly past.
func (k *timekeeper) after(s instant.Instant) bool {
	if k.past.Load() > int64(s) {
		return true
	}
	now, err := k.read()
	return err == nil && now.Earliest > s
}

// certainlyPast returns the latest time that is known to be.
func (k *timekeeper) certainlyPast() instant.Instant { return instant.Instant(k.past.Load()) - 1 }

// until returns how long to sleep before asking whether s has come.
func (k *timekeeper) until(s instant.Instant) time.Duration {
	const longest = time.Minute // The scheduler's time drifts from the cluster's, and stops in a suspend.
	return min(s.Sub(k.estimate()), longest)
}

// untilPast returns how long to sleep before asking whether s is certainly past.
func (k *timekeeper) untilPast(s instant.Instant) time.Duration {
	if ahead := k.until(s); ahead > 0 {
		return ahead
	}
	if k.after(s) {
		return 0
	}
	if _, err := k.read(); err != nil {
		return timeless
	}
	return min(s.Sub(k.certainlyPast()), timeless)
}

func (k *timekeeper) notePast(earliest instant.Instant) {
	// A lost race only forgets a little, and what stays is still true.
	if old := k.past.Load(); int64(earliest) > old {
		k.past.CompareAndSwap(old, int64(earliest))
	}
}
