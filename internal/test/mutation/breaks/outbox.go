package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// outbox takes a rule out of the relay, the inbox or the idempotency keys.
func outbox() []mutation.Break {
	in := func(dir string) func(name, file, old, broken, test string) mutation.Break {
		return func(name, file, old, broken, test string) mutation.Break {
			return mutation.Break{
				Name: "outbox/" + name, File: dir + "/" + file, Old: old, New: broken,
				Test: mutation.Test{Package: dir, Name: test, Flags: "-timeout 30s"},
			}
		}
	}
	relay, keys, inbox := in("internal/relay"), in("idempotency"), in("outbox")
	onAStandby := func(b mutation.Break) mutation.Break {
		b.Test.Package, b.Test.Flags = "internal/test/conformance", ""
		return b
	}
	const repeatWaits = "TestARepeatWaitsForTheStandby/go"
	return []mutation.Break{
		onAStandby(inbox("repeat-skips-the-standby", "inbox.go", "err == nil && !first", "false", repeatWaits)),
		onAStandby(keys("replay-skips-the-standby", "record.go", "err != nil || k.db.Dialect() != sqldialect.Postgres", "true", repeatWaits)),
		relay("event-skips-the-standby", "standby.go", "if l.rows[0].needsStandbys {", "if false {", "TestAnEventThatAFailoverTakesBackIsNeverSent"),
		relay("another-server-vouches", "standby.go", "found < len(seqs)", "false", "TestTheWaitForStandbysVouchesOnlyForEventsOfItsOwnServer"),
		relay("bookmark-covers-unseen-rows", "shortcuts.go", " && rows[n].seq == b[n]", "", "TestLateCommitBehindABacklogKeepsItsOrder"),
		relay("two-lanes-for-a-key", "dispatch.go", "id := laneOf(&rows[0])", "id := laneID{rows[0].OrderingKey, time.Now().UnixNano()}", "TestOrderPerKeyHoldsThroughFailuresAndRivalRelays/sqlite"),
		relay("delete-by-position-alone", "rows.go", "AND hex(id) IN", "OR hex(id) IN", "TestDeleteSparesANewEventAtAnOldPosition/sqlite"),
		relay("outage-counts-as-poison", "retry.go", "&& othersPass && past.attempts > 0", "", "TestNoOutageParksAnEvent"),
		relay("mysql-delete-scans", "rows.go", "FORCE INDEX (PRIMARY) WHERE", "IGNORE INDEX (PRIMARY) WHERE", "TestDeleteOnMySQLWaitsForNoOpenTransaction"),
		keys("digest-ignored", "record.go", "r.digest != c.digest", "false", "TestKeyReusedForAnotherRequestIsRefused/sqlite"),
		keys("refusal-keeps-writes", "record.go", "err == nil && result.Refused", "false", "TestStatusDecidesWhatIsKept/sqlite"),
		keys("frozen-holder-keeps-its-key", "claim.go", "int(math.Ceil(k.config.Timeout.Seconds()))", "int(math.Ceil(3600))", "TestServerWaitsForASilentHolderAsLongAsTheTimeout/pgx"),
		keys("consumed-body-is-digested", "http.go", `op.Key != "" && wasConsumed(r, body)`, "false", "TestBodyThatMiddlewareConsumedIsRefused"),
		inbox("lost-transaction-is-acknowledged", "inbox.go", "return cmp.Or(failure, err)", "return failure", "TestInboxNoticesALostTransaction/mysql"),
		inbox("repeat-is-handled", "inbox.go", "err != nil || !first", "err != nil", "TestInboxHasOneEffectPerEvent/sqlite"),
	}
}
