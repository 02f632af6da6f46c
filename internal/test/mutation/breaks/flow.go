package breaks

import (
	"slices"

	"github.com/tejime/tejime/internal/test/mutation"
)

// flow takes each rule out of flows.
func flow() []mutation.Break {
	return slices.Concat(dataBreaks(), givingUpBreaks(), waitBreaks(), noticeBreaks())
}

// simulatedFlow is a break that the simulator has to find, as a violation of that rule, if one is named.
func simulatedFlow(name, file, old, broken, rule string) mutation.Break {
	return simulatedBy(everySeed)("flow/"+name, file, old, broken, rule)
}

// testedFlow is a break whose race is too rare for the simulator's first seeds, or not its concern.
func testedFlow(name, file, old, broken, pkg, test string) mutation.Break {
	return tested("flow/"+name, file, old, broken, pkg, test)
}

func dataBreaks() []mutation.Break {
	return []mutation.Break{
		simulatedFlow("when-ignored", "txn/wait.go", "if !runs {", "if !runs && false {", "a step keeps its rules"),
		simulatedFlow("reply-not-judged", "txn/reply.go", "case !done:", "case !done && false:", ""),
		simulatedFlow("parts-mixed-up", "txn/apart.go", "if string(c.parts[c.lastPart]) == text {", "if len(c.parts[c.lastPart]) >= len(text) {", ""),
		testedFlow("undo-reads-an-unsettled-step", "txn/saga.go", " || t.reads(i, Undo, j)", "", "txn", "TestTranscripts/flow_undo_reads"),
		testedFlow("large-values-cost-nothing", "txn/expr/expr.go", " cel.CostTracking(scale{}),", "", "txn/expr", "TestWorkOnLargeValuesCounts/text_measured"),
	}
}

func givingUpBreaks() []mutation.Break {
	return []mutation.Break{
		tested("flow/running-saga-sleeps-by-a-guess", "engine/commit.go", "r.setTimer(0)", "", "engine", "TestARunningSagaDoesNotSleepByAGuessAtTheTime"),
		tested("flow/deadline-sleeps-through-a-suspend", "engine/run.go", "clock.until(wake)", "wake.Sub(clock.estimate())", "engine", "TestADeadlineIsAtMostAMinuteLateAfterASuspend"),
		tested("flow/parked-saga-sleeps-by-a-guess", "engine/waker.go", "if _, err := e.time.read(); err == nil {", "if true {", "engine", "TestAParkedSagaDoesNotSleepByAGuessAtTheTime"),
		simulatedFlow("given-up-step-skipped", "txn/giveup.go", "hasNoEffect := !p.uncertain ||", "hasNoEffect := p.GaveUp || !p.uncertain ||", "atomicity"),
		simulatedFlow("abandoned-unasked", "txn/giveup.go", "case b.IfUnknown == Abandon:", "case b.IfUnknown != Unchosen:", "a step keeps its rules"),
		simulatedFlow("one-attempt-too-many", "txn/giveup.go", "int(spent) >= limit", "int(spent) > limit", "a step keeps its rules"),
		testedFlow("renewal-beside-an-unknown-attempt", "txn/event.go", " && !p.uncertain && s.repeatsRefusal(i)", " && s.repeatsRefusal(i)",
			"txn", "TestTranscripts/saga_renewed"),
		testedFlow("old-refusal-counts-for-a-renewal", "txn/report.go", "e.Vote == No && !namesItsCall", "false && !namesItsCall",
			"txn", "TestTranscripts/saga_renewed_beside"),
		testedFlow("resume-doubts-its-own-call", "engine/run.go", "len(r.inbox) > 0 && r.inbox[0].event", "false && r.inbox[0].event",
			"engine", "TestADelayThatEndsDuringARestartCostsNoAttempt"),
	}
}

func waitBreaks() []mutation.Break {
	return []mutation.Break{
		simulatedFlow("delay-ends-by-the-latest-time", "txn/saga.go", "p.starts <= s.past", "p.starts <= s.now", "no wait ends early"),
		simulatedFlow("second-signal-wins", "txn/wait.go", "\tcase p.signal != NoVote:\n",
			"\tcase p.signal != NoVote && p.Vote == NoVote:\n\tcase p.signal != NoVote:\n", "the first signal counts"),
		simulatedFlow("parked-saga-lost-in-a-takeover", "engine/partition.go", "p.appoint(1)", "", "everything finishes"),
		simulatedFlow("horizon-past-a-parked-saga", "engine/upkeep.go", "horizon = instant.Sooner(horizon, p.parking.oldestBegan())", "", "no purged row is needed"),
		simulatedFlow("repeated-start-pins-the-horizon", "engine/parking.go", "r.parked && r.version > 0", "r.parked", "everything finishes"),
		testedFlow("wait-counts-from-an-estimate", "engine/commit.go", "\t\tif !ok {\n\t\t\treturn\n\t\t}\n\t\tt.now", "\t\t_ = ok\n\t\tt.now",
			"engine", "TestAWaitDoesNotCountFromAGuessAtTheTime"),
		testedFlow("restored-signal-waits-for-ever", "txn/wait.go", ", t.listensInDoubt(i):", ":", "txn", "TestTranscripts/flow_restored_signal"),
	}
}

func noticeBreaks() []mutation.Break {
	return []mutation.Break{
		simulatedFlow("notified-before-the-release", "txn/notify.go", " || !s.Finished()", "", "commit wait"),
		simulatedFlow("notification-not-kept", "engine/record.go", "t.Notifying(),", "false,", ""),
	}
}
