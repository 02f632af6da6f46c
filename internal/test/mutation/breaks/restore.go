package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// restore takes each rule out of restoring a backup.
func restore() []mutation.Break {
	const decidesNothing, anyRule = "a restore decides nothing", ""
	found := simulatedBy("TestARestoredClusterEndsEveryTransactionWhole")
	return []mutation.Break{
		found("restore/nothing-frozen", "backup/restore.go", "t.FinishedAt == 0 && !s.opts.SourceRetired", "false", anyRule),
		found("restore/frozen-takes-an-abort", "txn/restore.go", "case Reconciled, Stamped:", "case Reconciled, Stamped, AbortRequested:", decidesNothing),
		found("restore/evidence-ignored", "txn/restore.go", "e.shown(wire.ShowsCommitted); ok {", "e.shown(wire.ShowsCommitted); ok && false {", decidesNothing),
		found("restore/ends-while-frozen", "backup/pending.go", "if count > 0 {", "if count < 0 {", decidesNothing),
		found("restore/ends-beside-an-unexplained-branch", "resource/unexplained.go", "if len(unexplained) == 0 {", "if true {", decidesNothing),
		found("restore/waiting-step-taken-as-not-run", "txn/saga.go", "\t\ts.doubtWaitingSteps()\n", "", ""),
		tested("restore/abort-leaves-a-wait-open", "txn/saga.go", "if s.onlyWaits(i) {", "if false {", "txn", "TestTranscripts/flow_restored_abort"),
		tested("restore/action-goes-on-after-the-abort", "txn/saga.go", "if s.endsUnasked(i) {", "if false {", "txn", "TestTranscripts/flow_restored_attempts"),
		tested("restore/given-up-step-undone-first", "txn/giveup.go", " && !leftToTheAbort {", " && (true || leftToTheAbort) {", "txn", "TestTranscripts/flow_restored_giveup"),
		found("restore/evidence-purged-within-the-window", "backup/window.go", "return max(t.Safe, 1), err", "_, _ = t, err\n\treturn cluster.Horizon(ctx, g.store)", ""),
		found("restore/clock-goes-back", "backup/restore.go", "s.setRegister(clock.RegisterName, raised)", "_ = raised\n\tdelete(s.registers, clock.RegisterName)", "real-time order"),
		tested("restore/horizon-dated-early", "backup/window.go", "now := reading.Latest",
			"now := reading.Latest\n\thorizon, _ = cluster.Horizon(ctx, g.store)", "backup", "TestAPauseDoesNotShortenTheWindow"),
	}
}
