package sqldb_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/idempotency"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/relay"
	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/sqldialect/dburl"
	"github.com/tejime/tejime/internal/test/relaytest"
	"github.com/tejime/tejime/internal/test/testenv"
	"github.com/tejime/tejime/outbox"
	"github.com/tejime/tejime/participant"
	"github.com/tejime/tejime/sqldb"
	"github.com/tejime/tejime/sqldb/pgxdb"
)

// These tests run every library, and a relay, on servers that are not set up as fresh ones are.

var check = relaytest.Check

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// awkward is text that a wrong character set or way of quoting would change.
const awkward = `café \' "?"`

func TestMySQLSettings(t *testing.T) {
	t.Parallel()
	server := testenv.StartMySQL(t, "log-bin=binlog", "server-id=1", "sync-binlog=0", "innodb-flush-log-at-trx-commit=2")
	admin := observer(t, server.NewDatabase(t))
	for _, settings := range []string{
		"autocommit = 0",
		"TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
		"TRANSACTION ISOLATION LEVEL SERIALIZABLE",
		"sql_safe_updates = 1",
		"sql_select_limit = 1",
		"sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH', GLOBAL time_zone = '+09:00'",
		"character_set_server = latin1, GLOBAL default_storage_engine = MyISAM" +
			" /*M! , GLOBAL innodb_force_primary_key = 1 */ /*!80013 , GLOBAL sql_require_primary_key = 1 */",
	} {
		// A change of the defaults is left in place, so the last case has them all.
		admin.Exec(t, "SET GLOBAL "+settings)
		t.Run(settings[:min(len(settings), 40)], func(t *testing.T) {
			db := server.NewDatabase(t)
			pipeSchema(t, db)
			useEverything(t, db, db.Std())
		})
	}

	t.Run("binlog_format = STATEMENT", func(t *testing.T) {
		db := server.NewDatabase(t)
		pipeSchema(t, db)
		admin.Exec(t, "SET GLOBAL binlog_format = STATEMENT")
		relayOneEvent(t, observer(t, db))
		err := sqldialect.Std(db.SQL, db.Dialect).RaiseHorizon(t.Context(), "c", 1)
		if err == nil || !strings.Contains(err.Error(), "BINLOG_FORMAT") {
			t.Errorf("a purge began with: %v", err)
		}
	})
}

func relayOneEvent(t *testing.T, db *testenv.Database) {
	box, receiver := relaytest.NewOutbox(t, db), relaytest.NewReceiver(t, nil)
	box.Add("key", "event")
	box.StartRelay(relay.Config{Sink: receiver.URL})
	box.AwaitEmpty()
	receiver.Expect("key", "event")
}

func TestPgBouncerInStatementModeServesOnlyARelay(t *testing.T) {
	t.Parallel()
	direct := testenv.Postgres(t)
	direct.CreateTables(t)
	db := direct.ThroughPgBouncer(t, "pool_mode=statement")
	relayOneEvent(t, db)
	err := db.Std().Transact(t.Context(), func(*sql.Tx) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "statement pooling") {
		t.Errorf("a transaction began with: %v", err)
	}
}

func TestEmptyStringIsNullIsRefusedByName(t *testing.T) {
	db := testenv.MySQL(t)
	db.CreateTables(t)
	db.SQL.SetMaxOpenConns(1)
	db.Exec(t, "SET sql_mode = '' /*M! , sql_mode = 'EMPTY_STRING_IS_NULL' */")
	isMariaDB := db.Int(t, "SELECT VERSION() LIKE '%MariaDB%'") == 1 // MySQL has no such mode
	_, err := must(idempotency.New(db.Std(), idempotency.Config{})).Lookup(t.Context(), "s", "k")
	if strings.Contains(err.Error(), "EMPTY_STRING_IS_NULL") != isMariaDB {
		t.Errorf("got %v", err)
	}
}

func TestPostgresSettings(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, "fsync=off", "wal_level=logical", "default_transaction_isolation=serializable", "synchronous_commit=off",
		"standard_conforming_strings=off", "timezone=Asia/Tokyo", "datestyle=German", "bytea_output=escape", "extra_float_digits=-10",
		"statement_timeout=1min", "lock_timeout=30s", "search_path=shop")
	admin := server.NewDatabase(t)
	admin.Exec(t, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	latin := *admin
	latin.URL = admin.URL[:strings.LastIndex(admin.URL, "/")] + "/latin?sslmode=disable"
	latin.SQL, _, _ = dburl.Open(latin.URL)
	defer latin.SQL.Close()
	for name, db := range map[string]*testenv.Database{"UTF8": admin, "LATIN1": &latin} {
		t.Run(name, func(t *testing.T) {
			db.Exec(t, "CREATE SCHEMA shop")
			db.Exec(t, "CREATE PUBLICATION capture FOR ALL TABLES")
			pipeSchema(t, db)
			useEverything(t, db, db.Std())
		})
	}

	t.Run("a sink's error that the encoding cannot hold", func(t *testing.T) {
		refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "在庫なし", http.StatusUnprocessableEntity)
		}))
		defer refuser.Close()
		box := relaytest.NewOutbox(t, observer(t, &latin))
		box.Add("key", "poison")
		box.StartRelay(relay.Config{Sink: refuser.URL})
		box.Await(1, "parked")
	})
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_describe", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			db := testenv.Postgres(t).ThroughPgBouncer(t, "default_pool_size=3", "min_pool_size=3")
			db.CreateTables(t)
			application := *db
			application.URL += "&default_query_exec_mode=" + mode
			useEverything(t, db, pgxdb.New(application.PgxPool(t)))
		})
	}
}

// observer returns db with a pool that no setting of the server misleads.
func observer(t *testing.T, db *testenv.Database) *testenv.Database {
	observed := *db
	observed.SQL = must(must(dburl.Parse(db.URL)).Pool())
	t.Cleanup(func() { _ = observed.SQL.Close() })
	return &observed
}

// pipeSchema gives the output of "tejime schema" to the database's own client.
// A wait for a lock fails it.
func pipeSchema(t *testing.T, db *testenv.Database) {
	t.Helper()
	script := must(sqldialect.Schema(db.Dialect))
	var client *exec.Cmd
	if db.Dialect == sqldialect.Postgres {
		script = "SET lock_timeout = '1s';\n" + script
		client = exec.Command(testenv.Program(t, "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", db.URL)
	} else {
		script = "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1;\n" + script
		address, name, _ := strings.Cut(strings.TrimPrefix(db.URL, "mysql://root@127.0.0.1:"), "/")
		client = exec.Command(testenv.Program(t, "mariadb"), "--no-defaults", "--user=root", "--host=127.0.0.1", "--port="+address, name)
	}
	client.Stdin = strings.NewReader(script)
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("pipe the schema: %v\n%s", err, output)
	}
}

func useEverything[Tx any](t *testing.T, database *testenv.Database, db sqldb.DB[Tx]) {
	target := testenv.Target[Tx]{Database: observer(t, database), DB: db}
	check(t, sqldialect.CheckSchema(t.Context(), sqldialect.Std(target.SQL, target.Dialect).Pool(), "barrier", "horizon", "idempotency", "inbox", "marker", "outbox"))
	check(t, db.CreateTables(t.Context()))
	t.Run("barrier", func(t *testing.T) { useBarrier(t, target) })
	t.Run("keys", func(t *testing.T) { useKeys(t, target) })
	t.Run("inbox", func(t *testing.T) { useInbox(t, target) })
	t.Run("outbox", func(t *testing.T) { useOutbox(t, target) })
}

// commitDurably runs work in a transaction, and checks that the library has made its commit wait for the disk.
func commitDurably[Tx any](t *testing.T, target testenv.Target[Tx], work func(Tx) error) error {
	t.Helper()
	return target.DB.Transact(t.Context(), func(tx Tx) error {
		if err := work(tx); err != nil || target.Dialect != sqldialect.Postgres {
			return err
		}
		var setting string
		err := target.In(tx).QueryRow(t.Context(), "SHOW synchronous_commit").Scan(&setting)
		if setting != "on" {
			t.Errorf("the commit has synchronous_commit = %s", setting)
		}
		return err
	})
}

func useBarrier[Tx any](t *testing.T, target testenv.Target[Tx]) {
	ctx, db := t.Context(), sqldialect.DB[Tx](target.DB)
	barrier := must(participant.New(target.DB, participant.Config{InsecureSkipSignature: true}))
	call := participant.Call{Ref: participant.Ref{Cluster: "c", Transaction: awkward, BeganAt: time.Unix(1e9, 0), Branch: "b"}, Op: tejime.OpAction}
	runs := 0
	act := func(tx Tx) error {
		reply, err := barrier.DoIn(ctx, tx, call, participant.Work{Forward: func() ([]byte, error) { runs++; return []byte(awkward), nil }})
		if err == nil && string(reply.Body) != awkward {
			t.Errorf("the reply is %q", reply.Body)
		}
		return err
	}
	check(t, commitDurably(t, target, act))
	check(t, target.DB.Transact(ctx, act))

	horizon := instant.Of(call.BeganAt.Add(time.Second))
	check(t, db.RaiseHorizon(ctx, "c", horizon))
	purged, err := db.Purge(ctx, sqldialect.Expired{
		Table: "tejime_barrier", Key: "cluster_id, began_ns, transaction_id, branch",
		Where: "cluster_id = ? AND began_ns < ?", Args: []any{"c", int64(horizon)},
	})
	check(t, err)
	if err := target.DB.Transact(ctx, act); !errors.Is(err, participant.ErrStale) || runs != 1 || purged != 1 {
		t.Errorf("after %d runs and a purge of %d rows, a straggler got: %v", runs, purged, err)
	}
}

func useKeys[Tx any](t *testing.T, target testenv.Target[Tx]) {
	ctx := t.Context()
	keys := must(idempotency.New(target.DB, idempotency.Config{Isolation: sql.LevelRepeatableRead}))
	op := idempotency.Operation{Scope: "s", Key: awkward}
	answer := func(context.Context, Tx) (idempotency.Result, error) {
		return idempotency.Result{Body: []byte(awkward)}, nil
	}
	errUndone := errors.New("undone")
	err := commitDurably(t, target, func(tx Tx) error {
		must(keys.DoIn(ctx, tx, op, answer))
		bounded, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		if result, err := keys.Lookup(bounded, op.Scope, op.Key); !errors.Is(err, idempotency.ErrNotFound) {
			t.Errorf("a result that is not committed was looked up as %q, %v", result.Body, err)
		}
		return errUndone
	})
	if !errors.Is(err, errUndone) {
		t.Fatal(err)
	}
	for _, wantReplayed := range []bool{false, true} {
		if result, err := keys.Do(ctx, op, answer); err != nil || result.Replayed != wantReplayed || string(result.Body) != awkward {
			t.Errorf("Do = %+v, %v", result, err)
		}
	}
	check(t, commitDurably(t, target, func(tx Tx) error {
		_, err := keys.DoIn(ctx, tx, idempotency.Operation{Scope: "s", Key: "other"}, answer)
		return err
	}))
	target.Exec(t, "UPDATE tejime_idempotency SET expires_ms = 1")
	if purged, err := keys.Purge(ctx); purged != 2 || err != nil {
		t.Errorf("Purge = %d, %v", purged, err)
	}
}

func useInbox[Tx any](t *testing.T, target testenv.Target[Tx]) {
	inbox := must(outbox.NewInbox(target.DB, outbox.InboxConfig{Consumer: "c", Retention: time.Hour}))
	check(t, commitDurably(t, target, func(tx Tx) error {
		_, err := inbox.Record(t.Context(), tx, awkward)
		return err
	}))
	if first, err := inbox.Once(t.Context(), awkward, func(Tx) error { return nil }); first || err != nil {
		t.Errorf("a repeat: first = %v, %v", first, err)
	}
	expires := time.UnixMilli(target.Int(t, "SELECT expires_ms FROM tejime_inbox"))
	if left := time.Until(expires); left > time.Hour+time.Second || left < 50*time.Minute {
		t.Errorf("the row expires in %s", left)
	}
}

func useOutbox[Tx any](t *testing.T, target testenv.Target[Tx]) {
	ctx, driver := t.Context(), sqldialect.DB[Tx](target.DB).Driver()
	add := func(tx Tx, key, payload string) error {
		_, err := outbox.New(target.DB).Add(ctx, tx, outbox.Event{Topic: awkward, OrderingKey: key, Payload: []byte(payload)})
		return err
	}
	undone := must(driver.Begin(ctx, sql.TxOptions{}))
	defer driver.Rollback(ctx, undone) //nolint:errcheck // nothing depends on it
	check(t, add(undone, "undone", "never"))
	for _, payload := range []string{"\x00\xff" + awkward, "2", "3"} {
		check(t, commitDurably(t, target, func(tx Tx) error { return add(tx, awkward, payload) }))
	}
	check(t, commitDurably(t, target, func(tx Tx) error { return add(tx, "poison", "poison") }))

	box := relaytest.NewOutbox(t, target.Database)
	receiver := relaytest.NewReceiver(t, func(d outbox.Delivery) int {
		if d.OrderingKey == "poison" {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	box.StartRelay(relay.Config{Sink: receiver.URL})
	box.Await(1, "parked")
	failed := must(box.Table().ListFailed(ctx, 10))
	check(t, box.Table().Drop(ctx, failed[0].ID))
	box.AwaitEmpty()
	receiver.Expect(awkward, "\x00\xff"+awkward, "2", "3")
	receiver.Expect("undone")
	if topic := receiver.Accepted()[0].Topic; topic != awkward {
		t.Errorf("the topic is %q", topic)
	}
}

func TestPipingTheSchemaAgainWaitsForNoTransaction(t *testing.T) {
	t.Parallel()
	for _, db := range []*testenv.Database{testenv.Postgres(t), testenv.MySQL(t)} {
		t.Run(string(db.Dialect), func(t *testing.T) {
			ctx := t.Context()
			pipeSchema(t, db)
			tx := must(db.SQL.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}))
			defer tx.Rollback() //nolint:errcheck // nothing depends on it
			must(outbox.New(db.Std()).Add(ctx, tx, outbox.Event{Topic: "t"}))
			must(must(outbox.NewInbox(db.Std(), outbox.InboxConfig{Consumer: "c"})).Record(ctx, tx, "e"))
			must(must(idempotency.New(db.Std(), idempotency.Config{})).DoIn(ctx, tx, idempotency.Operation{Scope: "s", Key: "k"},
				func(context.Context, *sql.Tx) (idempotency.Result, error) { return idempotency.Result{}, nil }))
			call := participant.Call{Ref: participant.Ref{Cluster: "c", Transaction: "t", BeganAt: time.Now(), Branch: "b"}, Op: tejime.OpAction}
			must(must(participant.New(db.Std(), participant.Config{InsecureSkipSignature: true})).DoIn(ctx, tx, call, participant.Work{}))
			pipeSchema(t, db)
		})
	}
}

func TestALibraryDropsAConnectionThatHasBecomeAReader(t *testing.T) {
	t.Parallel()
	testenv.EachDriver(t, testReader, testReader)
}

func testReader[Tx any](t *testing.T, target testenv.Target[Tx]) {
	demote := map[sqldialect.Dialect]string{
		sqldialect.Postgres: "SET default_transaction_read_only = on",
		sqldialect.MySQL:    "SET SESSION TRANSACTION READ ONLY",
	}[target.Dialect]
	if demote == "" {
		return // SQLite has no standby
	}
	inbox := must(outbox.NewInbox(target.DB, outbox.InboxConfig{Consumer: "c"}))
	keys := must(idempotency.New(target.DB, idempotency.Config{}))
	for _, write := range []func() error{
		func() error {
			_, err := inbox.Once(t.Context(), "e", func(Tx) error { return nil })
			return err
		},
		func() error {
			_, err := keys.Do(t.Context(), idempotency.Operation{Scope: "s", Key: "k"},
				func(context.Context, Tx) (idempotency.Result, error) { return idempotency.Result{}, nil })
			return err
		},
	} {
		awaitEnd := watchSession(t, target.Database)
		must(sqldialect.DB[Tx](target.DB).Pool().Exec(t.Context(), demote))
		if err := write(); sqldialect.Classify(err) != sqldialect.ReadOnly {
			t.Fatalf("on a reader: %v", err)
		}
		awaitEnd()
		check(t, write())
	}
}

// watchSession returns a wait for the end of the pool's next session on MySQL,
// which holds a key's lock until a moment after its connection is closed.
func watchSession(t *testing.T, db *testenv.Database) (awaitEnd func()) {
	if db.Dialect != sqldialect.MySQL {
		return func() {}
	}
	id := db.Int(t, "SELECT CONNECTION_ID()")
	return func() {
		relaytest.Eventually(t, "the dropped session has ended", func() bool {
			return db.Int(t, "SELECT count(*) FROM information_schema.processlist WHERE id = ?", id) == 0
		})
	}
}
