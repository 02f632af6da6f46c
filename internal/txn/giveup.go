package txn

import (
	"fmt"

	"github.com/tejime/tejime/internal/instant"
)

// To give up on a step is not to take silence for failure. The step is skipped
// only if no attempt ever left. Otherwise it is compensated blind, or asked about
// until its outcome is known, or abandoned because its caller said that it may be.

// mayGiveUp reports whether the saga could give up on a step now.
func (t *Transaction) mayGiveUp(i int) bool {
	b, p := &t.Branches[i], &t.Progress[i]
	if t.Mode != Saga || t.Decision != Undecided || p.State != Trying || p.GaveUp {
		return false
	}
	return b.Optional || b.Pivot || !t.pivotBarsAbort()
}

// listensInDoubt reports whether a step waits for a signal that the lost cluster
// may have had, and then gone on past the pivot. Only an operator can give up on it.
func (t *Transaction) listensInDoubt(i int) bool {
	p := &t.Progress[i]
	listens := t.Branches[i].Signal && p.State == Trying && p.Stuck == nil
	return listens && t.Restored != nil && !t.mayGiveUp(i)
}

// timeoutOf returns when a step that has started times out, or zero.
func (t *Transaction) timeoutOf(i int) instant.Instant {
	timeout, from := t.Branches[i].Timeout, t.Progress[i].starts
	if timeout == 0 {
		return 0
	}
	if t.Restored != nil {
		from = max(from, t.Restored.since) // Or else to resume would be to give up.
	}
	return from.Add(timeout)
}

// outOfAttempts reports whether a step has made its last attempt in vain. To ask
// again after a 202 is no new attempt, and a query that fails counts as one.
func (t *Transaction) outOfAttempts(i int) bool {
	p, limit := &t.Progress[i], t.maxAttempts(i)
	spent := p.failures
	if !t.Branches[i].Async {
		spent = max(spent, p.Attempts)
	}
	return limit != 0 && int(spent) >= limit && p.flight == grounded && t.mayGiveUp(i)
}

// giveUpIfSpent gives up on a step whose attempts or time have run out.
func (s *step) giveUpIfSpent(i int) {
	timeout := s.timeoutOf(i)
	overdue := timeout != 0 && timeout <= s.past
	switch p := &s.Progress[i]; {
	case s.outOfAttempts(i):
		p.cause = OutOfAttempts
	case overdue && s.mayGiveUp(i):
		p.cause = TimedOut
	case overdue && s.listensInDoubt(i):
		s.raise(i, "no signal came within the step's timeout, but one may have come after the backup was taken, "+
			"and the pivot may have followed; find out, and resolve the branch")
		return
	default:
		return
	}
	s.Progress[i].GaveUp = true
	s.note(Entry{Kind: EntryGaveUp, Branch: i, Detail: s.whyGivenUp(i)})
}

func (t *Transaction) whyGivenUp(i int) string {
	b, p := &t.Branches[i], &t.Progress[i]
	why := fmt.Sprintf("no outcome within the step's timeout of %v", b.Timeout)
	switch {
	case b.Signal:
		why = fmt.Sprintf("no signal within the step's timeout of %v", b.Timeout)
	case p.cause == OutOfAttempts:
		why = fmt.Sprintf("no outcome within max_attempts (%d)", t.maxAttempts(i))
	}
	if p.LastError != "" {
		why += ": " + p.LastError
	}
	return clip(why)
}

// followGivingUp aborts the saga, unless the step is optional, or is a pivot that
// may have taken effect.
func (s *step) followGivingUp(i int) {
	b := &s.Branches[i]
	// The lost cluster may have run later steps, which the abort undoes first.
	leftToTheAbort := s.Restored != nil && !b.Optional && !b.Pivot
	if s.Progress[i].State == Trying && !leftToTheAbort {
		s.withdraw(i)
	}
	if !b.Optional && !s.pivotBarsAbort() && s.Progress[i].Vote == NoVote {
		s.abort(Reason{Cause: s.Progress[i].cause, Branch: i, Detail: s.whyGivenUp(i)}, "")
	}
}

// withdraw moves a step that has no outcome, and is no longer wanted, toward its end.
func (s *step) withdraw(i int) {
	b, p := &s.Branches[i], &s.Progress[i]
	hasNoEffect := !p.uncertain || b.Signal && !b.Pivot
	// Until the saga has aborted, a pivot that may have taken effect is never undone.
	mayUndo := !b.Pivot || s.Decision == Abort
	switch {
	case p.flight == issued && !p.uncertain:
		s.recall(s.callOut(i)) // If it never left, there is nothing to undo.
	case p.flight == grounded && hasNoEffect:
		s.stop(i, Skipped)
	case mayUndo && s.UndoesBlind(i):
		s.start(i, Undo)
	case b.IfUnknown == Abandon:
		s.stop(i, Abandoned)
		s.note(Entry{Kind: EntryAbandoned, Branch: i, Detail: "it may or may not have taken effect"})
	case p.GaveUp && p.Stuck == nil:
		s.raise(i, "the step was given up, but may have taken effect, so it is asked about until that is known: "+s.whyGivenUp(i))
	default:
		// The action goes on being asked about: its undo must not overtake it.
	}
}

// UndoesBlind reports whether step i can be compensated before its action's
// outcome is known.
func (d *Definition) UndoesBlind(i int) bool {
	b := &d.Branches[i]
	return b.Barrier && b.Operations[Undo] != nil && !d.reads(i, Undo, i)
}
