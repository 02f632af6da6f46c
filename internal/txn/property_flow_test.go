package txn_test

import (
	"time"

	"pgregory.net/rapid"

	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// This file gives the random sagas of property_test.go the rules of flows.

func drawRules(t *rapid.T, step *wire.Step, followsPivot bool) {
	sometimes := func(what string) bool { return rapid.IntRange(0, 3).Draw(t, what) == 3 }
	if sometimes("signal") {
		*step = wire.Step{Name: step.Name, After: step.After, Pivot: step.Pivot, Signal: true}
	}
	if !step.Pivot {
		step.Optional = sometimes("optional")
		step.When = rapid.SampledFrom([]string{"", "", "true", "false"}).Draw(t, "when")
	}
	if sometimes("delay") {
		step.Delay = "1s"
	}
	if followsPivot && !step.Optional || rapid.Bool().Draw(t, "patient") {
		return
	}
	if step.Signal || rapid.Bool().Draw(t, "timed") {
		step.Timeout = wire.Duration(500 * time.Millisecond)
	} else {
		step.Retry = &wire.Retry{MaxAttempts: new(rapid.IntRange(1, 2).Draw(t, "attempts"))}
	}
	switch {
	case step.Signal, step.Barrier:
	case step.Pivot || rapid.Bool().Draw(t, "settle"):
		step.IfUnknown = "settle"
	default:
		step.IfUnknown = "abandon"
	}
}

// dueInEffect says whether a step of the finished saga must stand, if its outcome promises anything.
func (w *world) dueInEffect(i int) (due, promised bool) {
	b, state := w.state.Branches[i], w.state.Progress[i].State
	wanted := b.When != "false" && (!b.Optional || state == txn.Done)
	abandoned := state == txn.Abandoned && b.IfUnknown == txn.Abandon
	committed := w.state.Status() == txn.Committed
	// Its participant repeats "done", and no record tells that it was undone since.
	undoneUnseen := committed && b.Optional && w.steps[i].givenUpUnseen && w.steps[i].undone
	return committed && wanted, !b.Signal && !abandoned && !undoneUnseen
}

// mayBeMissing reports whether later steps can run though step i has no effect.
func (w *world) mayBeMissing(i int) bool {
	b := w.state.Branches[i]
	return b.Optional || b.When == "false"
}

// signal is the step's one sender, who may repeat itself.
func (w *world) signal(i int) {
	p, vote := &w.steps[i], txn.Yes
	if p.refuses {
		vote = txn.No
	}
	if w.state.AllowsSignal(i, vote) {
		p.applied = vote == txn.Yes
	}
	w.step(txn.Signalled{Branch: w.state.Branches[i].Name, Vote: vote})
}

// patientListener returns a step that waits for its signal without end, or NoBranch.
func (w *world) patientListener() int {
	for i, p := range w.state.Progress {
		awaited, until := w.state.Awaits(i)
		if awaited == txn.AwaitsSignal && (until == 0 || p.Stuck != nil) && w.state.AllowsSignal(i, txn.Yes) {
			return i
		}
	}
	return txn.NoBranch
}

// checkWaits holds each step to the end of the wait that it has shown.
func (w *world) checkWaits(before, after *txn.Transaction) {
	for i, p := range after.Progress {
		awaited, until := before.Awaits(i)
		ended := awaited == txn.AwaitsDelay && p.Attempts > 0 || awaited == txn.AwaitsSignal && p.GaveUp
		if ended && w.now < until && after.Restored == nil {
			w.t.Fatalf("step %d ends its wait %v early", i, until.Sub(w.now))
		}
	}
}

func (w *world) hearOfTheEnd() txn.Verdict {
	if w.saved.FinishedAt == 0 {
		w.t.Fatal("the notification comes before the end is stored")
	}
	w.notified = true
	return txn.ReplyDone
}
