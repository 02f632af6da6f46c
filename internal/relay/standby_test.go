package relay_test

import (
	"strings"
	"testing"

	"github.com/tejime/tejime/internal/relay"
	"github.com/tejime/tejime/internal/test/relaytest"
	"github.com/tejime/tejime/internal/test/testenv"
)

const waitingCommits = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

// A replicatedOutbox shows each new event at once, as it would one whose commit's wait was cancelled.
type replicatedOutbox struct {
	relaytest.Outbox
	pair     *testenv.Pair
	receiver *relaytest.Receiver
	relay    *relaytest.Relay
}

// A route is how the relay reaches a database.
type route func(*testing.T, *testenv.Pair, *testenv.Database) *testenv.Database

func directly(_ *testing.T, _ *testenv.Pair, db *testenv.Database) *testenv.Database { return db }

func throughPgBouncer(t *testing.T, pair *testenv.Pair, db *testenv.Database) *testenv.Database {
	primary := *db
	primary.URL = pair.WriterURL(db)
	return primary.ThroughPgBouncer(t, "pool_mode=statement")
}

func newReplicatedOutbox(t *testing.T, reach route) replicatedOutbox {
	pair := testenv.StartPostgresPair(t, "fsync=off", "synchronous_commit=off")
	box, receiver := relaytest.NewOutbox(t, pair.NewDatabase(t)), relaytest.NewReceiver(t, nil)
	asRelayed := box
	asRelayed.Database = reach(t, pair, box.Database)
	o := replicatedOutbox{box, pair, receiver, asRelayed.StartRelay(relay.Config{Sink: receiver.URL})}
	o.Add("first", "replicated")
	o.AwaitEmpty()
	return o
}

func (o replicatedOutbox) sentMore() bool { return len(o.receiver.Accepted()) > 1 }

// awaitWaitingRelay fails the test if the relay sends an event instead of waiting.
func (o replicatedOutbox) awaitWaitingRelay(t *testing.T) {
	t.Helper()
	relaytest.Eventually(t, "the relay waits", func() bool { return o.sentMore() || o.Int(t, "SELECT COUNT(*)"+waitingCommits) > 0 })
	if o.sentMore() {
		t.Fatal("an event went out that the standby lacks")
	}
}

func TestAnEventWaitsForTheStandby(t *testing.T) {
	t.Parallel()
	for name, reach := range map[string]route{"directly": directly, "through PgBouncer": throughPgBouncer} {
		t.Run(name, func(t *testing.T) { relayWithoutTheStandby(t, newReplicatedOutbox(t, reach)) })
	}
}

func relayWithoutTheStandby(t *testing.T, o replicatedOutbox) {
	o.pair.StopStandby()
	o.Add("key", "a", "b")
	o.Add("", "loose")
	o.awaitWaitingRelay(t)

	o.Exec(t, "SELECT pg_cancel_backend(pid)"+waitingCommits)
	relaytest.Eventually(t, "the wait has ended", func() bool { return o.sentMore() || strings.Contains(o.relay.Log(), "was cancelled") })
	o.awaitWaitingRelay(t)
	upWithoutTheStandby := o.relay.Metric("dependency_up")

	o.pair.StartStandby(t)
	o.AwaitEmpty()
	if up := o.relay.Metric("dependency_up"); up != upWithoutTheStandby+1 {
		t.Errorf("%v parts are up with the standby, and %v were without it", up, upWithoutTheStandby)
	}
	o.receiver.Expect("key", "a", "b")
	o.receiver.Expect("", "loose")
}

func TestEventsGoOnOnceAnOperatorHasGivenUpTheStandby(t *testing.T) {
	t.Parallel()
	o := newReplicatedOutbox(t, directly)
	o.pair.StopStandby()
	o.Exec(t, "ALTER ROLE CURRENT_USER SET synchronous_commit = local")
	o.relay.Stop() // Only new sessions have the setting.
	o.StartRelay(relay.Config{Sink: o.receiver.URL})
	o.Add("key", "local")
	o.AwaitEmpty()
	o.receiver.Expect("key", "local")
}

func TestAnEventThatAFailoverTakesBackIsNeverSent(t *testing.T) {
	t.Parallel()
	o := newReplicatedOutbox(t, directly)
	o.pair.StopStandby()
	o.Add("key", "taken back")
	o.awaitWaitingRelay(t)
	o.pair.Promote(t)
	o.pair.Rejoin(t)
	o.Add("key", "kept")
	o.AwaitEmpty()
	o.receiver.Expect("key", "kept")
}
