// Package postgres is a store that many nodes share in one PostgreSQL database.
//
// A batch of changes is one statement in one message of the simple query
// protocol. The server reads all of it before it takes a lock, and commits
// without hearing from the client again, so a node that freezes cannot hold up
// the node that takes over from it. The tables and functions are in schema/.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/batch"
)

// Options tune a store. The zero value is ready for use.
type Options struct {
	Logger *slog.Logger // default: none
	// Timeout bounds each batch and each read. The default is 10 seconds.
	Timeout time.Duration
	// Existing refuses a database whose tables would have to be created or migrated.
	Existing bool
}

// A Store implements [store.Store]. It reconnects by itself after an outage.
type Store struct {
	*batch.Writer
	// Batches have a connection of their own, so that reads cannot starve them.
	reads, writes *pgxpool.Pool

	name     string // for messages: no password in it
	timeout  time.Duration
	log      *slog.Logger
	warnings []string
	closed   atomic.Bool
	down     atomic.Bool
}

var _ store.Store = (*Store)(nil)

// Open connects to the database and creates or migrates the store's tables. Any
// number of nodes may do so at once.
func Open(ctx context.Context, url string, opts Options) (*Store, error) {
	// Nothing is logged until the end: a failure here is the caller's to report.
	s := &Store{timeout: cmp.Or(opts.Timeout, 10*time.Second), log: slog.New(slog.DiscardHandler)}
	if err := s.connect(ctx, url); err != nil {
		return nil, err
	}
	s.Writer = batch.NewWriter(s.commit)
	err := s.migrate(ctx, opts.Existing)
	if err == nil {
		s.warnings, err = s.checkDurability(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.log = cmp.Or(opts.Logger, s.log)
	return s, nil
}

func (s *Store) connect(ctx context.Context, url string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // which may quote the password
		return errors.New("the store's URL is not valid; write it as postgres://user:password@host:5432/database, with special characters percent-encoded, and check the files and options that it names")
	}
	conn := config.ConnConfig
	s.name = fmt.Sprintf("PostgreSQL database %q at %s:%d", cmp.Or(conn.Database, conn.User), conn.Host, conn.Port)
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, s.timeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "tejime")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // a standby's answers may be stale
	config.AfterConnect = s.setUpSession
	config.PingTimeout = s.timeout / 4

	// The pools outlive ctx.
	if s.reads, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config.Copy()); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	if s.writes, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		s.reads.Close()
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// setUpSession overrides the defaults that the store's statements depend on.
// Each is written for one index, and a plan made while the tables were empty
// would not use it, so the planner gets no other choice.
func (s *Store) setUpSession(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	_, err := conn.Exec(ctx, fmt.Sprintf(`
		SET default_transaction_isolation = 'read committed';
		SET standard_conforming_strings = on;
		SET lock_timeout = %d;
		SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
		SET plan_cache_mode = force_generic_plan;
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`,
		s.timeout.Milliseconds()))
	return err
}

// query runs one statement within the timeout, and returns its rows.
func query[T any](ctx context.Context, s *Store, pool *pgxpool.Pool, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	if s.closed.Load() {
		return nil, store.ErrClosed
	}
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	rows, _ := pool.Query(bounded, sql, args...) // rows has the error too
	result, err := pgx.CollectRows(rows, scan)
	if ctx.Err() == nil {
		s.observe(err)
	}
	return result, s.explain(err)
}

// observe logs an outage once, and drops the connections that it has broken.
func (s *Store) observe(err error) {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.SeverityUnlocalized == "ERROR" && refusal.Code != codeReadOnly {
		err = nil // the server is there
	}
	switch wasDown := s.down.Swap(err != nil); {
	case err != nil:
		s.reads.Reset()
		s.writes.Reset()
		if !wasDown {
			s.log.Error("the store's database is unavailable; work pauses until it is back", "error", s.explain(err))
		}
	case wasDown:
		s.log.Info("the store's database is back")
	}
}

// Transient reports whether an error from [Open] is an outage, which waiting may
// end, and not a mistake such as a wrong password.
func Transient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection trouble, lack of resources, a lock, or a server that is starting or stopping.
		return slices.Contains([]string{"08", "53", "55", "57"}, refusal.Code[:min(2, len(refusal.Code))])
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// SQLSTATE codes.
const (
	codeUniqueViolation = "23505"
	codeReadOnly        = "25006"
	codeNoPrivilege     = "42501"
)

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

func (s *Store) explain(err error) error {
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	switch {
	case err == nil:
		return nil
	case s.closed.Load():
		return store.ErrClosed
	case unreachable:
		return fmt.Errorf("%s: %w; check the store's URL, and that the server is up and is the primary", s.name, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s has not answered in time (%w); check the server, its locks and the network", s.name, err)
	case hasCode(err, codeNoPrivilege):
		return fmt.Errorf("%s: %w; make the store's user the owner of the database, or grant it CREATE on its schema", s.name, err)
	default:
		return fmt.Errorf("%s: %w", s.name, err)
	}
}

// Close implements [store.Store].
func (s *Store) Close() error {
	s.Stop()
	s.closed.Store(true)
	s.writes.Close()
	s.reads.Close()
	return nil
}
