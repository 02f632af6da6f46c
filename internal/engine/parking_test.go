package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

// delayed is a saga whose one step, "a", starts after a delay.
func (r *rig) delayed(id string, delay time.Duration) *txn.Definition {
	return r.define(txn.Saga, fmt.Sprintf(`{"id": %q, "steps": [{"name": "a", "action": "http://a", "delay": "%v"}]}`, id, delay))
}

// approval is a saga that waits for the signal "ok", and then calls "a". rules are more fields of the wait.
func (r *rig) approval(id, rules string) *txn.Definition {
	return r.define(txn.Saga, fmt.Sprintf(`{"id": %q, "steps": [{%s "name": "ok", "signal": true}, {"name": "a", "action": "http://a"}]}`, id, rules))
}

var approved = txn.Signalled{Branch: "ok", Vote: txn.Yes}

func TestWaitingSagasAreNoBacklog(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.limits.Backlog = 4
		r.restart()
		for i := range 300 {
			r.start(r.approval(fmt.Sprint(i), ""), engine.Wait{})
		}
		if stats := r.Stats(); stats.Unfinished != 0 || stats.Waiting != 300 || stats.OldestAge != 0 {
			r.t.Errorf("before a restart: %+v", stats)
		}
		r.restart()
		r.must(r.CountWaiting(r.t.Context()))
		if stats := r.Stats(); stats.Unfinished != 0 || stats.Waiting != 300 {
			r.t.Errorf("after a restart: %+v", stats)
		}
		r.apply("7", approved, untilFinished)
		r.wantStatus("7", txn.Committed)
		r.wantStatus("8", txn.Running)
		if waiting := r.Stats().Waiting; waiting != 299 {
			r.t.Errorf("%d wait after one was signalled", waiting)
		}
	})
}

func TestNoDelayEndsEarlyOrLate(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		const epsilon, sagas = 5 * time.Millisecond, 5000
		r.set(func() { r.epsilon = epsilon })
		began := time.Now()
		// Most share one end, so that a partition needs several rounds for them.
		delayOf := func(i int) time.Duration { return time.Hour + time.Duration(max(i-4800, 0))*time.Minute }
		for i := range sagas {
			r.start(r.delayed(fmt.Sprint(i), delayOf(i)), engine.Wait{})
		}
		time.Sleep(30 * time.Minute)
		r.restart()
		time.Sleep(4 * time.Hour)

		synctest.Wait()
		if len(r.calls) != sagas {
			r.t.Fatalf("%d calls for %d sagas", len(r.calls), sagas)
		}
		for _, c := range r.calls {
			var i int
			_, _ = fmt.Sscan(c.id, &i)
			// The clock may have been that far behind at the start, and that far ahead at the end.
			if late := c.at.Sub(began) - delayOf(i); late < 2*epsilon || late > 3*epsilon {
				r.t.Fatalf("saga %d started %v after its delay", i, late)
			}
		}
	})
}

func TestAWaitDoesNotEndWhileTimeIsUnavailable(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.start(r.delayed("x", time.Minute), engine.Wait{})
		r.set(func() { r.clockDown = true })
		time.Sleep(time.Hour)
		r.wantOps("x")
		r.set(func() { r.clockDown = false })
		time.Sleep(time.Second)
		r.wantOps("x", "a action")
	})
}

func TestAParkedSagaDoesNotSleepByAGuessAtTheTime(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.start(r.approval("x", `"timeout": "1h",`), engine.Wait{})
		time.Sleep(time.Second)
		// The cluster's time jumps past the wait's end while the node has none, and sets its timer anew.
		r.set(func() { r.clockDown, r.skew = true, 2*time.Hour })
		time.Sleep(time.Minute)
		r.set(func() { r.clockDown = false })
		time.Sleep(time.Second)
		if record, err := r.store.Get(r.t.Context(), "x"); err != nil || record.Parked {
			r.t.Errorf("a second after time came back, the saga is still parked (%v)", err)
		}
	})
}

func TestARunningSagaDoesNotSleepByAGuessAtTheTime(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("a action", after(time.Second, done))
		r.on("slow action", after(24*time.Hour, done)) // It keeps the saga from being parked.
		r.start(r.define(txn.Saga, `{"id": "x", "timeout": "1h", "call_timeout": "48h", "steps": [{"name": "a", "action": "http://a"},
			{"name": "b", "action": "http://b", "delay": "2h"}, {"name": "slow", "action": "http://slow", "after": []}]}`), engine.Wait{})
		// The turn of "b" comes while the node has no time, and the cluster's jumps to just before the deadline.
		r.set(func() { r.clockDown, r.skew = true, time.Hour-20*time.Second })
		time.Sleep(10 * time.Second)
		r.set(func() { r.clockDown = false })
		time.Sleep(2 * time.Second)
		r.wantStatus("x", txn.Running)
		time.Sleep(10 * time.Second)
		r.wantStatus("x", txn.Aborting)
	})
}

func TestADeadlineIsAtMostAMinuteLateAfterASuspend(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("slow action", after(24*time.Hour, done))
		r.start(r.saga("x", `"timeout": "1h", "call_timeout": "48h",`, "slow"), engine.Wait{})
		synctest.Wait()
		r.set(func() { r.skew = 2 * time.Hour })
		time.Sleep(time.Minute + time.Second)
		r.wantStatus("x", txn.Aborting)
	})
}

func TestAWaitDoesNotCountFromAGuessAtTheTime(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		// As on a laptop that wakes: the cluster's time has moved on, and the node has yet to learn that.
		r.set(func() { r.clockDown, r.skew = true, 2*time.Hour })
		r.start(r.delayed("x", time.Hour), engine.Wait{})
		r.set(func() { r.clockDown = false })
		time.Sleep(59 * time.Minute)
		r.wantOps("x")
		time.Sleep(2 * time.Minute)
		r.wantOps("x", "a action")
	})
}

func TestADelayThatEndsDuringARestartCostsNoAttempt(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("b action", after(5*time.Second, done)) // It keeps the saga from being parked.
		r.start(r.define(txn.Saga, `{"id": "x", "steps": [{"name": "b", "action": "http://b"}, {"name": "a", "action": "http://a",
			"after": [], "delay": "1h", "retry": {"max_attempts": 1}, "if_unknown": "abandon"}]}`), engine.Wait{})
		r.set(func() { r.skew = 2 * time.Hour })
		r.restart()
		time.Sleep(time.Minute)
		r.wantStatus("x", txn.Committed)
	})
}

func TestARepeatedStartOfAWaitingSagaDoesNotPinTheHorizon(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.start(r.delayed("x", time.Minute), untilFinished)
		r.horizon()
		r.start(r.delayed("x", time.Minute), engine.Wait{})
		if first, second := r.horizon(), r.horizon(); second <= first {
			r.t.Errorf("the horizon stays at %v", first)
		}
	})
}

// horizon lets a second pass, and advances the horizon of the partition of "x".
func (r *rig) horizon() instant.Instant {
	time.Sleep(time.Second)
	r.must(r.AdvanceHorizon(r.t.Context()))
	partitions, err := r.store.Partitions(r.t.Context())
	r.must(err)
	return partitions[store.PartitionOf("x")].Horizon
}

func TestASignalAfterTheTimeoutLosesThoughNoTimerHasFired(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.start(r.approval("x", `"timeout": "1h",`), engine.Wait{})
		r.set(func() { r.skew = 2 * time.Hour })
		if _, err := r.Apply(r.t.Context(), "x", approved, engine.Wait{}); !isConflict(err) {
			r.t.Errorf("got %v, want a conflict", err)
		}
		r.wantStatus("x", txn.Aborted)
	})
}

func TestACallerCanWaitForAParkedSaga(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		if got := r.start(r.delayed("x", time.Hour), engine.Wait{For: time.Minute}); got.Status() != txn.Running {
			r.t.Fatalf("got %v", got.Status())
		}
		if got := r.start(r.delayed("x", time.Hour), untilFinished); got.Status() != txn.Committed {
			r.t.Fatalf("got %v", got.Status())
		}
		r.wantOps("x", "a action")
	})
}

func TestAWaitingSagaHoldsBackTheHorizon(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("a action", after(5*time.Second, done))
		began := r.start(r.approval("x", ""), engine.Wait{}).Began
		for _, stage := range []func(){func() {}, r.restart, func() { r.apply("x", approved, engine.Wait{}) }, func() {}} {
			stage()
			if got := r.horizon(); got != began {
				r.t.Fatalf("the horizon is %v, and the saga began %v", got, began)
			}
		}
		if age := r.Stats().OldestAge; age != 2*time.Second {
			r.t.Errorf("the saga counts as %v old, two seconds after its wait", age)
		}
		time.Sleep(5 * time.Second)
		if got := r.horizon(); got <= began {
			r.t.Errorf("the horizon stays at %v after the saga has finished", got)
		}
	})
}

func TestSagasThatWakeToASickHostLeaveRoomForOthers(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.limits.Backlog = 1000
		r.restart()
		healed := time.Now().Add(10 * time.Minute)
		r.on("a action", func(_ context.Context, c call) txn.Reply {
			if c.at.Before(healed) {
				return lost
			}
			return done
		})
		for i := range 1500 {
			r.start(r.delayed(fmt.Sprint(i), time.Minute+time.Duration(i)*time.Millisecond), engine.Wait{})
		}
		time.Sleep(2 * time.Minute)
		r.start(r.saga("healthy", "", "b"), untilFinished)
		r.wantStatus("healthy", txn.Committed)
		time.Sleep(20 * time.Minute)
		if stats := r.Stats(); stats.Unfinished+stats.Waiting != 0 {
			r.t.Errorf("after the host has healed: %+v", stats)
		}
	})
}

func TestANotificationOutlivesRestartsAndRetention(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("#notify notify", always(lost))
		r.start(r.saga("x", `"notify": "http://n",`, "a"), untilFinished)
		time.Sleep(time.Second)
		if purged, err := r.Purge(r.t.Context(), 0); purged != 0 || err != nil {
			r.t.Fatalf("purged %d, %v", purged, err)
		}
		r.on("#notify notify", always(done))
		stop(r.Engine)
		before := len(r.ops("x"))
		r.takeOver()
		time.Sleep(time.Hour)
		r.restart()
		if after := len(r.ops("x")); after != before+1 {
			r.t.Errorf("%d calls after the restarts, want one", after-before)
		}
		if purged, err := r.Purge(r.t.Context(), 0); purged != 1 || err != nil {
			r.t.Fatalf("purged %d, %v", purged, err)
		}
	})
}

func TestAStepWritesOnlyItsOwnResult(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		const resultBytes = txn.MaxTotalResultBytes / txn.MaxBranches
		resultOf := func(op string) string { return `"` + op + strings.Repeat("x", resultBytes-len(op)-2) + `"` }
		r.answer = func(_ context.Context, c call) txn.Reply {
			return txn.Reply{Verdict: txn.ReplyDone, Result: resultOf(c.op)}
		}
		written := 0
		r.intercept = func(w store.Write) error {
			known := store.Record{Results: w.Record.Results[:w.SameResults]}
			if w.SameDefinition {
				known.Definition = w.Record.Definition
			}
			written += w.Record.Size() - known.Size()
			return r.store.Apply(w)
		}
		names := make([]string, txn.MaxBranches)
		for i := range names {
			names[i] = fmt.Sprint("step", i)
		}
		r.start(r.saga("x", "", names...), untilFinished)
		r.restart()
		for i, p := range r.wantStatus("x", txn.Committed).Progress {
			if p.Result != resultOf(names[i]+" action") {
				r.t.Fatalf("step %d has the result %.20s", i, p.Result)
			}
		}
		r.t.Logf("%d bytes written", written)
		if written > 4*txn.MaxTotalResultBytes {
			r.t.Errorf("%d bytes were written for %d of results", written, txn.MaxTotalResultBytes)
		}
	})
}
