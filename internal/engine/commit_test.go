package engine_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

func TestCommitIsHiddenUntilItsTimestampIsPast(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inFakeTime(t, func(r *rig) {
			r.set(func() { r.epsilon = 5 * time.Second })
			r.start(r.saga("saga", "", "stock"), engine.Wait{})
			r.start(r.transfer("2pc", ""), engine.Wait{})
			r.apply("2pc", txn.CommitRequested{}, engine.Wait{})
			voted := time.Now()

			time.Sleep(9 * time.Second)
			if restart {
				r.restart()
			}
			r.wantStatus("saga", txn.Running)
			r.wantStatus("2pc", txn.Running)
			if ops := r.ops("2pc"); len(ops) != 2 {
				r.t.Errorf("phase two has begun: %q", ops)
			}
			for _, status := range []txn.Status{txn.Committing, txn.Committed} {
				if listed, _, _ := r.List(r.t.Context(), store.Query{Status: status, Limit: 10}); len(listed) != 0 {
					r.t.Errorf("a listing gives away %s", listed[0].ID)
				}
			}

			for _, id := range []string{"saga", "2pc"} {
				t, err := r.Apply(r.t.Context(), id, txn.AbortRequested{}, engine.Wait{})
				now, _ := r.Now()
				if !isConflict(err) || now.Earliest <= t.CommitTimestamp || t.CommitTimestamp < instant.Of(voted.Add(r.epsilon)) {
					r.t.Errorf("%s: abort got %v at %v, for a commit at %v", id, err, now.Earliest, t.CommitTimestamp)
				}
				r.wantStatus(id, txn.Committed)
			}
		})
	}
}

func TestCommitWaitAddsNothingWhileShorterThanTheWrite(t *testing.T) {
	const write = 10 * time.Millisecond
	for epsilon, want := range map[time.Duration]time.Duration{
		0:                     2 * write,
		4 * time.Millisecond:  2 * write,
		15 * time.Millisecond: write + 30*time.Millisecond + 1,
	} {
		inFakeTime(t, func(r *rig) {
			r.set(func() { r.epsilon, r.writeTime = epsilon, write })
			started := time.Now()
			r.start(r.saga("order", "", "stock"), untilFinished)
			if took := time.Since(started); took != want {
				r.t.Errorf("epsilon %v: two writes took %v of fake time, want %v", epsilon, took, want)
			}
		})
	}
}

func TestOnlyCommitsWaitWhileTimeIsUnavailable(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("declined action", always(refused))
		r.on("b commit", after(time.Second, done))
		r.start(r.saga("earlier", "", "stock"), untilFinished)
		r.start(r.transfer("released", ""), engine.Wait{})
		r.apply("released", txn.CommitRequested{}, engine.Wait{For: time.Minute, Until: engine.Decided})

		r.set(func() { r.clockDown = true })
		r.start(r.saga("commits", "", "stock"), engine.Wait{})
		r.start(r.saga("aborts", "", "stock", "declined"), engine.Wait{})
		r.start(r.transfer("expires", ""), engine.Wait{})
		time.Sleep(time.Hour)
		for id, want := range map[string]txn.Status{
			"earlier": txn.Committed, "released": txn.Committed, "commits": txn.Running, "aborts": txn.Aborted, "expires": txn.Aborted,
		} {
			r.wantStatus(id, want)
		}

		r.set(func() { r.clockDown = false })
		time.Sleep(2 * time.Second)
		r.wantStatus("commits", txn.Committed)
	})
}

// The clock never does this, unless a host's counter stops unseen.
func TestTimestampsRiseInAPartitionWhenTheClockGoesBack(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		first := r.start(r.saga("order", "", "stock"), untilFinished)
		time.Sleep(time.Minute)
		_, err := r.Purge(r.t.Context(), time.Second)
		r.must(err)
		r.set(func() { r.skew = -time.Hour })
		r.restart()
		if second := r.start(r.saga("order", "", "stock"), untilFinished); second.CommitTimestamp <= first.CommitTimestamp {
			r.t.Errorf("%v was given after %v", second.CommitTimestamp, first.CommitTimestamp)
		}
	})
}

func TestEngineThatNeverHadTimeDoesNotGuessIt(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.set(func() { r.clockDown = true })
		if err := r.tryTakeOver(); err == nil {
			r.t.Error("it adopted the partitions")
		}
		if _, err := r.Start(r.t.Context(), r.saga("order", "", "stock"), engine.Wait{}); !errors.Is(err, engine.ErrNotOwner) {
			r.t.Errorf("a saga got %v", err)
		}
	})
}

func TestTimerSetWithoutTimeIsCorrectedWhenTimeReturns(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.set(func() { r.clockDown = true })
		r.start(r.transfer("order", `"timeout": "30m",`), engine.Wait{})
		r.set(func() { r.clockDown, r.skew = false, time.Hour })
		time.Sleep(2 * time.Second)
		r.wantStatus("order", txn.Aborted)
	})
}

func TestACommitThatIsReadBackIsNotCountedAgain(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		order := r.saga("x", "", "a")
		r.start(order, untilFinished)
		r.set(func() { r.epsilon = 10 * time.Minute }) // The next owner cannot tell that the timestamp is past.
		r.restart()
		go r.start(order, untilFinished)
		synctest.Wait()
		r.set(func() { r.epsilon, r.skew = 0, time.Second })
		r.start(order, untilFinished)
		if r.ends != 1 {
			r.t.Errorf("the saga's end was observed %d times", r.ends)
		}
	})
}
