package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// replication lets a failover take back what has been shown.
func replication() []mutation.Break {
	const store, takenBack = "store/postgres", "TestNothingIsShownThatAFailoverTakesBack"
	found := simulatedBy(everySeed)
	uncheckedWait := func(name, pkg, test string) mutation.Break {
		return tested("replication/"+name, "sqldialect/syncrep/syncrep.go", "cmp.Or(failure, Check(lent.PgConn()))", "cmp.Or(failure)", pkg, test)
	}
	return []mutation.Break{
		tested("replication/store-reads-the-primary-alone", "store/postgres/session.go", ", &pgx.QueuedQuery{SQL: awaitStandbys})", ")", store, takenBack),
		tested("replication/store-believes-a-cancelled-wait", "store/postgres/pool.go", "return syncrep.Check(conn.Conn().PgConn())",
			"_ = syncrep.Check(conn.Conn().PgConn())\n\treturn nil", store, takenBack),
		uncheckedWait("vote-believes-a-cancelled-wait", "resource", "TestAVoteDoesNotCountUntilItIsReplicated"),
		uncheckedWait("relay-believes-a-cancelled-wait", "relay", "TestAnEventWaitsForTheStandby/directly"),
		found("replication/absent-branch-taken-as-committed", "resource/call.go", "answer, err := db.Finish(ctx, xid, decision)\n",
			"answer, err := db.Finish(ctx, xid, decision)\n\tif answer == Absent {\n\t\treturn err\n\t}\n", "atomicity"),
		found("replication/commit-taken-back-counts-as-lost", "resource/call.go", "return errTakenBack", "return errLost", "no effect twice"),
		found("replication/commit-made-again-counts-as-lost", "resource/call.go", "err != nil || marker == MarkerCommitted {",
			"err != nil || marker == MarkerLocked {", "no effect twice"),
	}
}
