package txn

import (
	"slices"
	"time"

	"github.com/tejime/tejime/internal/instant"
)

// Tick says that the time of [Transaction.Wake] may have come.
type Tick struct{}

func (Tick) apply(*step) error { return nil }

// Resumed says that the transaction was read back after a restart or takeover.
// A call that was out may have left, so its outcome is unknown.
type Resumed struct{}

func (Resumed) apply(s *step) error {
	for i := range s.Progress {
		if p := &s.Progress[i]; p.flight != grounded {
			p.flight, p.uncertain, p.askFirst = grounded, true, true
			s.launchImplied(i)
		}
	}
	return nil
}

// Stamped gives the commit its timestamp. The clock must have been read after
// [Transaction.AwaitsTimestamp] became true.
type Stamped struct {
	Timestamp instant.Instant
	Wait      time.Duration // until the timestamp is certainly past
}

func (e Stamped) apply(s *step) error {
	if s.AwaitsTimestamp() {
		s.Decision, s.CommitTimestamp, s.CommitWait = Commit, e.Timestamp, e.Wait
		s.note(Entry{Kind: EntryCommitDecided, Branch: NoBranch})
	}
	return nil
}

// Released says that the commit is durable, that its timestamp is certainly
// past, and that no snapshot holds it back.
type Released struct{}

func (Released) apply(s *step) error {
	if s.Decision == Commit {
		s.Released = true
	}
	return nil
}

// AbortRequested is a caller's or an operator's request to abort.
type AbortRequested struct {
	Began      instant.Instant // optional: of the run that is meant
	Reason, By string
}

func (e AbortRequested) apply(s *step) error {
	switch {
	case e.Began != 0 && e.Began != s.Began:
		return ErrOtherRun
	case s.Decision == Abort:
		return nil
	case s.AwaitsRelease():
		return ErrUnreleased
	case s.Decision == Commit:
		return conflictf("the transaction has committed")
	case s.pivotBarsAbort():
		return conflictf("the saga cannot abort: its pivot step has taken effect, or may have")
	}
	if e.Reason == "" {
		e.Reason = "an abort was requested"
	}
	s.abort(Reason{Cause: Requested, Branch: NoBranch, Detail: e.Reason}, e.By)
	return nil
}

// RetryRequested is an operator's request to make every waiting call now.
type RetryRequested struct {
	Began      instant.Instant // optional: of the run that is meant
	Reason, By string
}

func (e RetryRequested) apply(s *step) error {
	if e.Began != 0 && e.Began != s.Began {
		return ErrOtherRun
	}
	if !slices.ContainsFunc(s.Progress, func(p Progress) bool { return p.State.Pending() }) {
		return nil
	}
	for i := range s.Progress {
		if p := &s.Progress[i]; p.Due != 0 {
			p.Due = s.now
		}
	}
	s.note(Entry{Kind: EntryRetried, Branch: NoBranch, Detail: e.Reason, By: e.By})
	return nil
}
