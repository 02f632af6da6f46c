package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// resource takes each safeguard out of 2PC over databases and out of snapshots.
func resource() []mutation.Break {
	in := func(name, file, old, broken, test string) mutation.Break {
		return mutation.Break{Name: "resource/" + name, File: file, Old: old, New: broken, Test: mutation.Test{Package: "internal/resource", Name: test}}
	}
	const (
		call     = "internal/resource/call.go"
		explain  = "internal/resource/explain.go"
		sweep    = "internal/resource/sweep.go"
		markers  = "internal/resource/database/markers.go"
		postgres = "internal/resource/database/postgres.go"
		mysql    = "internal/resource/database/mysql.go"
		votes    = "internal/resource/database/mysql_vote.go"
		together = "TestMySQLBranchesVoteTogetherAsTheyDoAlone"
	)
	inVotes := func(name, old, broken, test string) mutation.Break {
		return mutation.Break{Name: "resource/" + name, File: votes, Old: old, New: broken, Test: mutation.Test{Package: "internal/resource/database", Name: test}}
	}
	return []mutation.Break{
		in("no-vote-check", call, "if err != nil || prepared {", "if err != nil || prepared || xid != \"\" {", "TestPostgresSilentRollbackAtPrepareIsANoVote"),
		{Name: "resource/stale-listing-shared", File: "internal/resource/database/shared.go", Old: "\trun.closed = true\n\tq.mu.Unlock()", New: "\tq.mu.Unlock()",
			Test: mutation.Test{Package: "internal/resource/database", Name: "TestCallersShareOnlyARunThatBeganAfterTheyAsked"}},
		in("vote-from-any-database", votes, "if marker == resource.MarkerLocked {", "if marker != resource.MarkerCommitted {", "TestABranchInTheWrongDatabaseIsANoVote"),
		inVotes("shared-vote-needs-no-marker", "slices.DeleteFunc(written,", "slices.DeleteFunc(append(written[:0], xids...),", together),
		inVotes("shared-vote-takes-a-committed-marker", "return slices.Contains(committed, xid)", "return len(committed) < 0", together),
		inVotes("shared-vote-needs-no-prepare", "m.uncommittedMarkers(ctx, prepared)", "m.uncommittedMarkers(ctx, xids)", together),
		inVotes("dirty-reader-goes-back-to-the-pool", "defer conn.Discard()", "defer conn.Release()", "TestAFailedVoteLeavesNoConnectionReadingDirtily"),
		in("unknown-xid-means-committed", call, "return errLost", "return nil", "TestALostBranchIsNeverCountedAsCommitted"),
		in("held-means-finished", call, "return errHeld", "return nil", "TestAHeldBranchIsRetriedAndThenRaised"),
		in("false-ok-believed", mysql, "return resource.Unproven, m.classify(err)", "return resource.Applied, m.classify(err)", "TestMariaDBFalseOKIsNotBelieved"),
		in("no-horizon-check", markers, "MAX(horizon_ns) <= %d", "MIN(0) <= %d", "TestMarkersArePurgedAndAStaleBranchCannotBegin"),
		in("sweep-presumes-abort", explain, "e.fate = tejime.FateUndecided", "e.fate, e.forsaken = tejime.FateRollback, true", "TestTheSweepActsOnlyOnAStoredDecision"),
		in("sweep-commits-before-release", explain, "e.fate = tejime.FateUndecided", "e.fate, e.forsaken = tejime.FateCommit, t.AwaitsRelease()", "TestTheSweepActsOnlyOnAStoredDecision"),
		in("sweep-takes-any-run", explain, "err != nil || t.XID(b.index) == b.xid", "err != nil || t != nil", "TestTheSweepActsOnlyOnAStoredDecision"),
		in("sweep-commits-past-the-horizon", explain, "if b.began < horizon {", "if horizon < 0 {", "TestSweepNeverCommitsWhatMayBeASecondEffect"),
		in("sweep-ignores-a-restore", sweep, "paused || err != nil", "paused && err != nil", "TestARestoreStopsSweepAndPurgeButNotTheOperator"),
		in("failed-statement-ignored", "session.go", "return s.conn.failure", "return nil", "TestEveryEndingIsAtomicAndReturnsCleanConnections"),
		in("lazy-postgres-snapshot", "snapshot.go", "BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN", "TestAnOpenSnapshotStaysPutAndBlocksNobody"),
		in("snapshot-from-a-replica", "snapshot.go", "if isReplica {", "if false {", "TestTheApplicationsPoolLeavesAStandby"),
		in("branch-begun-again", postgres, `"CLOSE " + guard`, `"CLOSE ALL"`, "TestABranchThatWasBegunAgainIsANoVote"),
		in("branch-may-commit", postgres, "CURSOR WITH HOLD FOR", "CURSOR FOR", "TestGORMCannotEndABranch"),
		in("commit-only-on-the-primary", postgres, "p.runReplicated", "p.inOneSession", "TestACommitIsNotDoneUntilItIsReplicated"),
		in("lazy-mysql-snapshot", "snapshot.go", "WITH CONSISTENT SNAPSHOT, READ ONLY", "READ ONLY", "TestAnOpenSnapshotStaysPutAndBlocksNobody"),
		in("lost-hold-ignored", "snapshot.go", "if err == nil || ctx.Err() == nil {\n\t\t\treturn err", "if ctx.Err() == nil {\n\t\t\treturn nil", "TestSnapshotStartsAgainWhenItsHoldIsLost"),
	}
}
