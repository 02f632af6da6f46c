package txn

import "slices"

// advanceSaga reports whether the decision has been applied everywhere.
func (s *step) advanceSaga() bool {
	s.abortIfRefused()
	for _, i := range s.order {
		if s.Decision == Undecided {
			s.advanceStep(i)
		}
	}
	if s.Decision != Abort {
		return s.Decision == Commit
	}
	if s.Restored != nil {
		s.doubtWaitingSteps()
	}
	return s.compensate()
}

// advanceStep takes a step of an undecided saga as far as it can go now.
func (s *step) advanceStep(i int) {
	p := &s.Progress[i]
	if !s.Branches[i].timed() && s.isNext(i) {
		s.reach(i)
	}
	delayIsOver := p.State == Waiting && p.starts != 0 && p.starts <= s.past
	if delayIsOver {
		s.start(i, Forward)
	}
	if p.State == Trying && p.signal != NoVote {
		s.takeSignal(i)
		s.abortIfRefused()
	}
	if p.State == Trying {
		s.giveUpIfSpent(i)
	}
	if p.GaveUp {
		s.followGivingUp(i)
	}
}

// isNext reports whether step i has its turn, and has yet to take it.
func (t *Transaction) isNext(i int) bool {
	p := &t.Progress[i]
	return p.State == Waiting && p.starts == 0 && p.Stuck == nil && t.hasItsTurn(i)
}

// hasItsTurn reports whether the steps before step i let it start.
func (t *Transaction) hasItsTurn(i int) bool {
	for _, j := range t.Branches[i].After {
		optionalAndGivenUp := t.Branches[j].Optional && t.Progress[j].GaveUp
		if t.Progress[j].State != Done && !t.excused(j) && !optionalAndGivenUp {
			return false
		}
	}
	// A step that was given up holds back only those that need its outcome.
	for j := range t.Progress {
		unsettled := t.Progress[j].GaveUp && t.Progress[j].State == Trying
		if unsettled && (t.reads(i, Forward, j) || t.reads(i, Query, j) || t.reads(i, Undo, j)) {
			return false
		}
	}
	return true
}

// excused reports whether an undecided saga can commit without step i.
func (t *Transaction) excused(i int) bool {
	state := t.Progress[i].State
	ended := state != Waiting && !state.Pending()
	return state == Skipped || ended && t.Branches[i].Optional
}

// compensate undoes each step once all that depend on it are undone, and
// reports whether no step is left.
func (s *step) compensate() bool {
	settled := true
	blocked := make([]bool, len(s.Branches))
	for _, i := range slices.Backward(s.order) {
		if !blocked[i] && s.undoStep(i) {
			continue
		}
		// After a restore, an open step can be blocked by a later one that is in doubt.
		if s.onlyWaits(i) {
			s.undoStep(i)
		} else if s.endsUnasked(i) {
			s.stopAsking(i)
		}
		settled = false
		for _, earlier := range s.Branches[i].After {
			blocked[earlier] = true
		}
	}
	return settled
}

// onlyWaits reports whether a step is still open, and has made no call.
func (t *Transaction) onlyWaits(i int) bool {
	state := t.Progress[i].State
	return state == Waiting || state == Trying && t.Branches[i].Signal
}

// endsUnasked reports whether an abort can end an open step without its outcome.
func (t *Transaction) endsUnasked(i int) bool {
	return t.Progress[i].State == Trying && (t.UndoesBlind(i) || t.Branches[i].IfUnknown == Abandon)
}

// stopAsking leaves a step open, but makes no more calls for it.
func (s *step) stopAsking(i int) {
	p := &s.Progress[i]
	if p.flight == issued {
		s.recall(s.callOut(i))
	}
	// Its alarm would hide that of the step which it waits for.
	if p.Resting() || p.Stuck != nil {
		p.Due, p.Paused, p.Stuck, s.Save = 0, false, nil, true
	}
}

// undoStep moves one step toward having no effect, and reports whether it is there.
func (s *step) undoStep(i int) bool {
	p := &s.Progress[i]
	switch {
	case p.State == Waiting:
		s.stop(i, Skipped)
	case p.State == Done && s.Branches[i].Operations[Undo] != nil:
		s.start(i, Undo)
	case p.State == Trying:
		s.withdraw(i)
	}
	return !p.State.Pending()
}

func (d *Definition) pivot() int {
	for i := range d.Branches {
		if d.Branches[i].Pivot {
			return i
		}
	}
	return NoBranch
}

// FollowsPivot reports whether step i starts only once the saga cannot abort.
// Every step comes before or after the pivot, so its place in the order tells.
func (d *Definition) FollowsPivot(i int) bool {
	pivot := d.pivot()
	return pivot != NoBranch && slices.Index(d.order, i) > slices.Index(d.order, pivot)
}

// pastPivot reports whether the saga only goes forward.
func (t *Transaction) pastPivot() bool {
	i := t.pivot()
	return i != NoBranch && t.Progress[i].Vote == Yes
}

// pivotBarsAbort reports whether the pivot has taken effect, or may have.
func (t *Transaction) pivotBarsAbort() bool {
	i := t.pivot()
	if i == NoBranch {
		return false
	}
	p := &t.Progress[i]
	mayHaveLeft := p.State == Trying && (p.uncertain || p.flight != grounded)
	return p.Vote == Yes || mayHaveLeft || t.mayHaveRunUnseen(i)
}

// QueuedPivot returns the pivot's call if taking it back would permit an abort.
func (t *Transaction) QueuedPivot() (Call, bool) {
	i := t.pivot()
	if i == NoBranch {
		return Call{}, false
	}
	p := &t.Progress[i]
	return t.callOut(i), p.State == Trying && p.flight == issued && !p.uncertain
}
