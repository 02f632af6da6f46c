package txn_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tejime/tejime/internal/api/submission"
	"github.com/tejime/tejime/internal/api/view"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// TestSagasEndWholeWhateverHappens runs random graphs of steps against
// participants whose calls are lost, late and repeated, through crashes and aborts.
func TestSagasEndWholeWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.disturbUpTo(60)
		w.endWhole()
	})
}

// The operator finds out only whether the lost cluster aborted, and answers
// truthfully when asked about a step.
func TestSagasEndWholeAfterARestore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.disturbUpTo(8)
		backup, asOf := w.saved, w.now
		w.disturbUpTo(30)
		if backup.FinishedAt != 0 {
			return
		}
		for _, call := range w.late {
			w.arrive(call)
		}
		for i, p := range w.saved.Progress {
			w.steps[i].givenUpUnseen = p.GaveUp && !backup.Progress[i].GaveUp
		}
		order := txn.OrderResume
		if w.saved.Decision == txn.Abort {
			order = txn.OrderAbort
		}
		w.late, w.queued = nil, nil
		w.take(backup.Restore(asOf, w.now), txn.Effects{Save: true})
		w.step(txn.Resumed{})
		if frozen := w.state.EncodeState(); w.state.Frozen() {
			if w.disturbUpTo(10); len(w.queued) > 0 || !slices.Equal(w.state.EncodeState(), frozen) {
				t.Fatal("a frozen saga moved")
			}
			w.step(txn.Reconciled{Order: order})
		}
		w.disturbUpTo(20)
		w.endWhole()
	})
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t, now: origin}
	w.take(txn.Begin("cluster", origin, randomSaga(t)))
	w.steps = make([]participant, len(w.state.Branches))
	for i := range w.steps {
		w.steps[i].refuses = rapid.IntRange(0, 5).Draw(t, "refuses") == 0 && (!w.followsPivot(i) || w.state.Branches[i].Optional)
	}
	return w
}

func (w *world) disturbUpTo(faults int) {
	for range rapid.IntRange(0, faults).Draw(w.t, "faults") {
		w.disturb()
	}
}

func (w *world) endWhole() {
	for turns := 0; !w.state.Finished() || w.state.Notifying(); turns++ {
		if turns > 1000 {
			w.t.Fatalf("the saga does not finish: %+v", view.Transaction(w.state, noStatements))
		}
		w.proceed()
		w.answerDoubts()
	}
	for _, call := range w.late {
		w.arrive(call)
	}
	if w.notified != (w.state.Notify != nil) && w.state.Restored == nil {
		w.t.Fatal("the saga has finished without its notification")
	}
	for i, p := range w.steps {
		if due, promised := w.dueInEffect(i); promised && p.stands() != due {
			w.t.Fatalf("the saga is %v, but step %d is %+v", w.state.Status(), i, p)
		}
	}
}

// answerDoubts resolves the steps that only the lost cluster can have sent.
func (w *world) answerDoubts() {
	for i, p := range w.state.Progress {
		if w.state.Restored != nil && p.State == txn.Trying && p.Stuck != nil && p.Attempts == 0 {
			w.steps[i].refused = !w.steps[i].applied
			vote := map[bool]txn.Vote{true: txn.Yes, false: txn.No}[w.steps[i].applied]
			w.step(txn.Resolved{Branch: w.state.Branches[i].Name, Operation: wire.OpAction, Vote: vote})
		}
	}
}

func randomSaga(t *rapid.T) *txn.Definition {
	saga := wire.Saga{ID: "saga", Timeout: wire.Duration(time.Duration(rapid.IntRange(0, 3).Draw(t, "timeout")) * time.Second)}
	n := rapid.IntRange(1, 5).Draw(t, "steps")
	pivot := rapid.IntRange(0, 2*n).Draw(t, "pivot")
	op := &wire.Operation{URL: "http://participant"}
	isFlow := rapid.Bool().Draw(t, "flow")
	if isFlow && rapid.Bool().Draw(t, "notify") {
		saga.Notify = op
	}
	for i := range n {
		step := wire.Step{
			Name: fmt.Sprint(i), Action: op, Compensate: op, After: []string{},
			Pivot: i == pivot, Barrier: rapid.Bool().Draw(t, "barrier"),
		}
		if rapid.Bool().Draw(t, "query") {
			step.Query = op
		}
		for j := range i {
			if i == pivot || j == pivot || rapid.Bool().Draw(t, "after") {
				step.After = append(step.After, fmt.Sprint(j))
			}
		}
		if isFlow {
			drawRules(t, &step, i > pivot)
		}
		saga.Steps = append(saga.Steps, step)
	}
	body, _ := json.Marshal(saga)
	def, err := submission.Transaction(txn.Saga, body)
	if err != nil {
		t.Fatal(err)
	}
	return def
}

// A participant is idempotent, and bars a late action only if it declares so.
type participant struct {
	refuses, refused, applied, undone, barred bool
	givenUpUnseen                             bool // by the lost cluster, after the backup
}

func (p participant) stands() bool { return p.applied && !p.undone }

type world struct {
	t            *rapid.T
	now          instant.Instant
	state, saved *txn.Transaction
	steps        []participant
	queued       []txn.Call
	late         []txn.Call // given up for lost, and still on their way
	notified     bool
}

func (w *world) followsPivot(i int) bool {
	return slices.ContainsFunc(w.state.Branches[:i], func(b txn.Branch) bool { return b.Pivot })
}

func (w *world) step(event txn.Event) {
	before, stored := w.state, w.state.EncodeState()
	state, effects, _ := w.state.Step(w.now, event)
	if before.Decision != txn.Undecided && state.Decision != before.Decision {
		w.t.Fatalf("%T changed the decision", event)
	}
	if !slices.Equal(stored, before.EncodeState()) {
		w.t.Fatalf("%T changed the state that it was given", event)
	}
	w.checkWaits(before, state)
	w.take(state, effects)
}

func (w *world) take(state *txn.Transaction, effects txn.Effects) {
	if w.state = state; effects.Save {
		w.saved = reload(w.t, state)
		if a, b := view.Transaction(state, noStatements), view.Transaction(w.saved, noStatements); !reflect.DeepEqual(a, b) {
			w.t.Fatalf("stored %+v, read back %+v", a, b)
		}
	}
	w.checkActions(effects)
	w.queued = append(w.queued, effects.Calls...)
	for _, call := range effects.Recalls {
		i := slices.Index(w.queued, call)
		tooLate := i < 0 || rapid.Bool().Draw(w.t, "departed")
		if !tooLate {
			w.queued = slices.Delete(w.queued, i, i+1)
		}
		w.step(txn.Recalled{Call: call, TooLate: tooLate})
	}
}

func (w *world) disturb() {
	switch fault := rapid.IntRange(0, 9).Draw(w.t, "fault"); {
	case fault == 0:
		w.late, w.queued, w.state = append(w.late, w.queued...), nil, w.saved
		w.step(txn.Resumed{})
	case fault == 1 && rapid.Bool().Draw(w.t, "abort"):
		w.step(txn.AbortRequested{})
	case fault == 2 && len(w.late) > 0:
		w.arrive(w.draw(&w.late))
	case fault == 3 && len(w.queued) > 0:
		call := w.draw(&w.queued)
		w.late = append(w.late, call)
		w.step(txn.Replied{Call: call, Reply: txn.Reply{Verdict: txn.ReplyUnknown}})
	case fault == 4 && len(w.queued) > 0:
		w.step(txn.Replied{Call: w.draw(&w.queued), Reply: txn.Reply{Verdict: txn.ReplyNotSent}})
	case fault == 5:
		w.now = w.now.Add(700 * time.Millisecond)
		w.step(txn.Tick{Past: w.now})
	case fault == 6:
		w.signal(rapid.IntRange(0, len(w.steps)-1).Draw(w.t, "signal"))
	default:
		w.proceed()
	}
}

func (w *world) proceed() {
	switch listener := w.patientListener(); {
	case w.state.AwaitsClock():
		w.step(txn.Clocked{})
	case len(w.queued) > 0:
		call := w.draw(&w.queued)
		w.step(txn.Replied{Call: call, Reply: txn.Reply{Verdict: w.arrive(call)}})
	case w.state.AwaitsTimestamp():
		w.step(txn.Stamped{Timestamp: w.now + 1})
	case w.state.AwaitsRelease():
		w.step(txn.Released{})
	case listener != txn.NoBranch:
		w.signal(listener)
	default:
		w.now = max(w.now, w.state.Wake())
		w.step(txn.Tick{Past: w.now})
	}
}

func (w *world) draw(calls *[]txn.Call) txn.Call {
	i := rapid.IntRange(0, len(*calls)-1).Draw(w.t, "call")
	call := (*calls)[i]
	*calls = slices.Delete(*calls, i, i+1)
	return call
}

// arrive is a call reaching its participant.
func (w *world) arrive(call txn.Call) txn.Verdict {
	if call.Phase == txn.Notify {
		return w.hearOfTheEnd()
	}
	p, step := &w.steps[call.Branch], w.state.Branches[call.Branch]
	switch {
	case call.Phase == txn.Undo:
		w.checkUndo(call.Branch)
		p.undone, p.barred = p.applied, step.Barrier && !p.applied
		return txn.ReplyDone
	case p.applied:
		return txn.ReplyDone
	case p.barred || p.refused:
		return txn.ReplyRefused
	case call.Phase == txn.Query:
		return txn.ReplyNotFound
	case p.refuses:
		p.refused = true
		return txn.ReplyRefused
	}
	for _, earlier := range step.After {
		if w.mayBeMissing(earlier) || step.IfUnknown == txn.Abandon {
			continue
		}
		// After a restore, settling a step may follow the lost cluster's undo of an earlier one.
		if !w.steps[earlier].applied || w.steps[earlier].undone && w.state.Restored == nil {
			w.t.Fatalf("step %d took effect while step %d was not in effect", call.Branch, earlier)
		}
	}
	p.applied = true
	return txn.ReplyDone
}

// checkActions lets an aborting saga ask only about a step that it cannot end otherwise.
func (w *world) checkActions(effects txn.Effects) {
	for _, call := range effects.Calls {
		asks := (call.Phase == txn.Forward || call.Phase == txn.Query) && !slices.Contains(effects.Recalls, call)
		if !asks || w.state.Decision != txn.Abort {
			continue
		}
		if w.state.UndoesBlind(call.Branch) || w.state.Branches[call.Branch].IfUnknown == txn.Abandon {
			w.t.Fatalf("step %d is called after the abort, though its outcome is not needed", call.Branch)
		}
	}
}

func (w *world) checkUndo(i int) {
	if w.state.Branches[i].Optional && w.saved.Progress[i].GaveUp {
		return // It is undone by itself, while the saga goes on.
	}
	if w.saved.Decision != txn.Abort {
		w.t.Fatalf("step %d is compensated with no stored abort", i)
	}
	for j, later := range w.state.Branches {
		if slices.Contains(later.After, i) && w.steps[j].stands() && !later.Signal && later.IfUnknown != txn.Abandon {
			w.t.Fatalf("step %d is compensated before step %d", i, j)
		}
	}
}

func TestHistoryStaysBoundedAndKeepsOperatorsWords(t *testing.T) {
	saga, effects := begin(t, txn.Saga, `{"id": "x", "steps": [{"name": "a", "action": "http://a"}]}`)
	saga, _, _ = saga.Step(origin, txn.RetryRequested{Reason: "fixed the route", By: "ops"})
	for i := range 500 {
		saga, _, _ = saga.Step(origin, txn.Replied{Call: effects.Calls[0], Reply: txn.Reply{Verdict: txn.ReplyUnknown, Detail: fmt.Sprint("failure ", i)}})
		saga, effects, _ = saga.Step(saga.Wake(), txn.Tick{})
	}
	history := view.History(saga)
	if len(history.Events) > 64 || history.Dropped == 0 {
		t.Errorf("%d events kept, %d dropped", len(history.Events), history.Dropped)
	}
	if first, second := history.Events[0], history.Events[1]; first.Type != "began" || second.By != "ops" {
		t.Errorf("the history starts with %+v, %+v", first, second)
	}
	if last := history.Events[len(history.Events)-1]; last.Detail != "failure 499" {
		t.Errorf("the history ends with %+v", last)
	}
}
