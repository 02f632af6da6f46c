package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

func TestTimeoutThatRacesACommitLeavesOneDecision(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.set(func() { r.writeTime = time.Millisecond })
		told := map[txn.Status]int{}
		for offset := -4 * time.Millisecond; offset <= 2*time.Millisecond; offset += 250 * time.Microsecond {
			id := fmt.Sprint("race", offset)
			began := r.start(r.transfer(id, `"timeout": "1s",`), engine.Wait{}).Began
			time.Sleep(time.Until(began.Add(time.Second + offset).Time()))
			answer, err := r.Apply(r.t.Context(), id, txn.CommitRequested{}, untilFinished)
			if err != nil && !isConflict(err) {
				r.t.Fatal(err)
			}
			time.Sleep(time.Second)

			final, kept, barred := txn.Aborted, "rollback", "commit"
			if answer.Decision == txn.Commit {
				final, kept, barred = txn.Committed, "commit", "rollback"
			}
			r.wantStatus(id, final)
			ops := r.ops(id)
			for _, branch := range []string{"a ", "b "} {
				if !slices.Contains(ops, branch+kept) || slices.Contains(ops, branch+barred) {
					r.t.Errorf("%s: the caller was told %v, and the branches saw %q", id, answer.Status(), ops)
				}
			}
			told[final]++
		}
		if told[txn.Committed] == 0 || told[txn.Aborted] == 0 {
			r.t.Errorf("the race went only one way: %v", told)
		}
	})
}

func TestBranchThatJoinsDuringTheDecisionIsNotLeftOut(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.set(func() { r.writeTime = 10 * time.Millisecond })
		for name, decision := range map[string]txn.Event{"commit": txn.CommitRequested{}, "rollback": txn.AbortRequested{}} {
			began := r.start(r.transfer(name, ""), engine.Wait{}).Began
			accepted := make([]bool, 20)
			var joins sync.WaitGroup
			for i := range accepted {
				joins.Go(func() {
					time.Sleep(time.Duration(i) * 3 * time.Millisecond)
					branch := txn.Branch{Name: fmt.Sprint("late", i), Resource: "a"}
					_, err := r.Apply(r.t.Context(), name, txn.BranchAdded{Began: began, Branch: branch}, engine.Wait{})
					if accepted[i] = err == nil; err != nil && !isConflict(err) {
						r.t.Error(err)
					}
				})
			}
			time.Sleep(25 * time.Millisecond)
			r.apply(name, decision, untilFinished)
			joins.Wait()

			for i := range accepted {
				if reached := slices.Contains(r.ops(name), fmt.Sprint("late", i, " ", name)); reached != accepted[i] {
					r.t.Errorf("%s: branch %d accepted: %v, reached by phase two: %v", name, i, accepted[i], reached)
				}
			}
			if !slices.Contains(accepted, true) || !slices.Contains(accepted, false) {
				r.t.Errorf("the race went only one way: %v", accepted)
			}
		}
	})
}

func TestTwoDriversReachOneDecision(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("charge action", func(ctx context.Context, c call) txn.Reply {
			if c.attempt == 1 {
				return after(5*time.Second, refused)(ctx, c)
			}
			return after(8*time.Second, done)(ctx, c)
		})
		r.start(r.saga("order", "", "stock", "charge"), engine.Wait{})
		synctest.Wait()
		stale := r.Engine
		r.takeOver()

		// The stale driver is answered while the record still has its version.
		if _, err := stale.Get(r.t.Context(), "order", untilFinished); !errors.Is(err, engine.ErrNotOwner) {
			r.t.Errorf("the stale driver answered %v", err)
		}
		time.Sleep(time.Minute)
		r.wantStatus("order", txn.Committed)
		r.wantOps("order", "stock action", "charge action", "charge action")
	})
}

func TestNoRecordIsNotAborted(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.start(r.transfer("order", ""), engine.Wait{})
		first := r.apply("order", txn.CommitRequested{}, untilFinished)
		if again := r.apply("order", txn.CommitRequested{}, engine.Wait{}); again.Status() != txn.Committed {
			r.t.Errorf("within retention, a repeated commit got %v", again.Status())
		}
		time.Sleep(2 * time.Hour)
		_, err := r.Purge(r.t.Context(), time.Hour)
		r.must(err)

		for _, event := range []txn.Event{txn.Tick{}, txn.CommitRequested{}, txn.AbortRequested{}} {
			if got, err := r.Apply(r.t.Context(), "order", event, engine.Wait{}); got != nil || !errors.Is(err, store.ErrNotFound) {
				r.t.Errorf("%T after the purge: %v, %v", event, got, err)
			}
		}
		if second := r.start(r.transfer("order", ""), engine.Wait{}); second.XID(0) == first.XID(0) {
			r.t.Error("the id's second run has the first one's xid")
		}
		if _, err := r.Apply(r.t.Context(), "order", txn.AbortRequested{Began: first.Began}, engine.Wait{}); !errors.Is(err, txn.ErrOtherRun) {
			r.t.Errorf("an abort meant for the first run got %v", err)
		}
	})
}

func TestUnknownStepIsSettledAndUndone(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("charge action", func(_ context.Context, c call) txn.Reply { return []txn.Reply{lost, done}[c.attempt-1] })
		r.on("charge compensate", func(_ context.Context, c call) txn.Reply { return []txn.Reply{lost, done}[c.attempt-1] })
		r.start(r.saga("order", `"timeout": "10ms",`, "stock", "charge"), untilFinished)
		r.wantStatus("order", txn.Aborted)
		r.wantOps("order", "stock action", "charge action", "charge action", "charge compensate", "charge compensate", "stock compensate")
	})
}

func TestCancellationDoesNotCancelTheUndo(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		for _, op := range []string{"charge action", "charge compensate", "stock compensate"} {
			r.on(op, after(3*time.Second, done))
		}
		r.start(r.saga("order", "", "stock", "charge"), engine.Wait{For: time.Second})
		impatient, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		if _, err := r.Apply(impatient, "order", txn.AbortRequested{}, untilFinished); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Fatalf("the caller should have given up first, and got %v", err)
		}
		time.Sleep(time.Minute)
		r.wantStatus("order", txn.Aborted)
		r.wantOps("order", "stock action", "charge action", "charge compensate", "stock compensate")
	})
}

func TestRestartResumesWithoutRepeatingRecordedWork(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("charge action", after(time.Second, done))
		r.start(r.saga("order", "", "stock", "charge", "ship"), engine.Wait{For: time.Millisecond})
		r.restart()
		time.Sleep(time.Second)
		r.wantOps("order", "stock action", "charge action", "charge action", "ship action")
	})
}

func TestSlowStepHasItsOwnTimeouts(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("slow action", after(12*time.Second, done))
		if t := r.start(r.saga("patient", `"call_timeout": "15s",`, "slow"), untilFinished); t.Status() != txn.Committed || t.Progress[0].Attempts != 1 {
			r.t.Errorf("with time enough: %v after %d attempts", t.Status(), t.Progress[0].Attempts)
		}
		t := r.start(r.saga("hasty", `"call_timeout": "3s", "retry": {"attention_after": 2},`, "slow"), engine.Wait{For: 10 * time.Second})
		if alarm, _ := t.Attention(); t.Status() != txn.Running || alarm == nil {
			r.t.Errorf("cut off each time: %v, attention %v", t.Status(), alarm)
		}
		if t := r.start(r.saga("late", `"call_timeout": "15s", "timeout": "5s",`, "slow"), untilFinished); t.Reason == nil || t.Reason.Cause != txn.TimedOut {
			r.t.Errorf("past the deadline: %v, reason %v", t.Status(), t.Reason)
		}
	})
}

func TestRefusedCompensationWaitsForAnOperator(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("charge action", always(refused))
		r.on("stock compensate", always(refused))
		stuck := r.start(r.saga("order", "", "stock", "charge"), engine.Wait{For: time.Hour})
		if attempts := stuck.Progress[0].Attempts; stuck.Status() != txn.Aborting || attempts < 60 || attempts > 130 {
			r.t.Errorf("%v after %d attempts in an hour, want aborting at one or two a minute", stuck.Status(), attempts)
		}
		listed, _, err := r.List(r.t.Context(), store.Query{Attention: true, Limit: 10})
		if len(listed) != 1 || r.Stats().Attention != 1 {
			r.t.Errorf("listed %d (%v) and counted %d for attention", len(listed), err, r.Stats().Attention)
		}
		resolved := r.apply("order", txn.Resolved{Branch: "stock", Vote: txn.Yes, Reason: "by hand"}, untilFinished)
		if alarm, _ := resolved.Attention(); resolved.Status() != txn.Aborted || alarm != nil || r.Stats().Attention != 0 {
			r.t.Errorf("resolved: %v, attention %v", resolved.Status(), alarm)
		}
	})
}

func TestTheReasonOutlivesTheRollback(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("charge action", func(_ context.Context, c call) txn.Reply { return []txn.Reply{lost, lost, refused}[c.attempt-1] })
		r.start(r.saga("order", "", "stock", "charge"), untilFinished)
		r.restart()
		t := r.wantStatus("order", txn.Aborted)
		want := txn.Reason{Cause: txn.BranchRefused, Branch: 1, Detail: refused.Detail}
		if charge := t.Progress[1]; *t.Reason != want || charge.Attempts != 3 || charge.Result != refused.Result {
			r.t.Errorf("reason %+v, step %+v", t.Reason, charge)
		}
	})
}

func TestFinishedRecordsArePurgedAndUnfinishedOnesKept(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("stuck action", always(txn.Reply{Verdict: txn.ReplySuspect}))
		r.start(r.saga("stuck", "", "stuck"), engine.Wait{})
		const perMinute = 400 // in one partition, so more than a batch
		for minute, n := 0, 0; minute < 5; minute++ {
			for made := 0; made < perMinute; n++ {
				if id := fmt.Sprint(n); store.PartitionOf(id) == store.PartitionOf("stuck") {
					r.start(r.saga(id, "", "stock"), untilFinished)
					made++
				}
			}
			time.Sleep(time.Minute)
			_, err := r.Purge(r.t.Context(), 90*time.Second)
			r.must(err)
			if page, _ := r.store.List(r.t.Context(), store.Query{Limit: 10_000}); len(page.Records) != perMinute+1 {
				r.t.Fatalf("minute %d: %d records, want the last minute's and the stuck one", minute, len(page.Records))
			}
		}
		r.wantStatus("stuck", txn.Running)
		if unfinished := r.Stats().Unfinished; unfinished != 1 {
			r.t.Errorf("%d runs are in memory", unfinished)
		}
	})
}

func TestDecidedIsToldApartFromApplied(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("b commit", after(time.Second, done))
		r.start(r.transfer("order", ""), engine.Wait{})
		if t := r.apply("order", txn.CommitRequested{}, engine.Wait{For: time.Minute, Until: engine.Decided}); t.Status() != txn.Committing {
			r.t.Errorf("decided: %v", t.Status())
		}
		asked := time.Now()
		if t := r.apply("order", txn.CommitRequested{}, untilFinished); t.Status() != txn.Committed || time.Since(asked) < time.Second {
			r.t.Errorf("finished: %v after %v", t.Status(), time.Since(asked))
		}
	})
}

func TestStaleDriverAnswersNoRequestForALaterRun(t *testing.T) {
	type request func(r *rig, stale *engine.Engine) (*txn.Transaction, error)
	apply := func(event txn.Event) request {
		return func(r *rig, stale *engine.Engine) (*txn.Transaction, error) {
			return stale.Apply(r.t.Context(), "order", event, engine.Wait{})
		}
	}
	start := func(steps ...string) request {
		return func(r *rig, stale *engine.Engine) (*txn.Transaction, error) {
			return stale.Start(r.t.Context(), r.slowOrder(steps...), engine.Wait{})
		}
	}
	for name, ask := range map[string]request{
		"a repeat":       apply(txn.AbortRequested{}),
		"a rejection":    apply(txn.Signalled{Branch: "stock"}),
		"the same start": start("stock", "charge"),
		"another start":  start("stock"),
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				if got, err := ask(r, r.sleepThroughAReuse()); got != nil || !errors.Is(err, engine.ErrNotOwner) {
					r.t.Errorf("the stale driver answered with %v", err)
				}
			})
		})
	}
}

func TestStaleDriverReleasesNoCommitToALaterRunsCaller(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.set(func() { r.epsilon = 24 * time.Hour }) // The stale driver sleeps through its commit wait.
		order := r.saga("order", "", "stock")
		r.start(order, engine.Wait{})
		synctest.Wait()
		r.set(func() { r.epsilon, r.skew = 0, 25*time.Hour })
		stale := r.reuseElsewhere(order)
		if got, err := stale.Start(r.t.Context(), order, engine.Wait{}); got != nil || !errors.Is(err, engine.ErrNotOwner) {
			r.t.Errorf("the stale driver answered with %v", err)
		}
		time.Sleep(48 * time.Hour) // Its commit wait must not outlive the test.
	})
}

func (r *rig) slowOrder(steps ...string) *txn.Definition {
	return r.saga("order", `"call_timeout": "48h",`, steps...)
}

// sleepThroughAReuse returns a stale driver whose run is aborting.
func (r *rig) sleepThroughAReuse() (stale *engine.Engine) {
	r.on("charge action", after(24*time.Hour, done))
	order := r.slowOrder("stock", "charge")
	r.start(order, engine.Wait{})
	synctest.Wait()
	r.apply("order", txn.AbortRequested{}, engine.Wait{})
	r.on("charge action", after(0, done))
	return r.reuseElsewhere(order)
}

// reuseElsewhere returns a driver that has missed its run's end, the purge and the id's next start.
func (r *rig) reuseElsewhere(order *txn.Definition) (stale *engine.Engine) {
	stale = r.Engine
	r.takeOver()
	first := r.apply(order.ID, txn.Tick{}, untilFinished)
	time.Sleep(2 * time.Hour)
	_, err := r.Purge(r.t.Context(), time.Hour)
	r.must(err)
	if second := r.start(order, untilFinished); second.Began == first.Began {
		r.t.Fatal("the id has no second run")
	}
	return stale
}
