package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"

	_ "modernc.org/sqlite"

	"github.com/tejime/tejime/internal/relay"
	"github.com/tejime/tejime/outbox"
	"github.com/tejime/tejime/sqldb"
)

// A system is what a deployment would have around the services: a database and
// a "tejime relay" for each, and a broker. Here one process plays them all.
type system struct {
	orders, stock, payments *service

	ctx    context.Context
	cancel context.CancelCauseFunc
	dir    string
	broker *httptest.Server
	relays sync.WaitGroup
}

func startSystem(ctx context.Context) (_ *system, err error) {
	s := &system{orders: newOrders(), stock: newStock(), payments: newPayments()}
	if s.dir, err = os.MkdirTemp("", "choreography-"); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	key := rand.Text()
	broker, err := s.openServices(key)
	if err != nil {
		s.stop()
		return nil, err
	}
	s.broker = httptest.NewServer(broker)
	for _, svc := range s.services() {
		s.relays.Go(func() {
			s.cancel(relay.Run(s.ctx, relay.Config{Source: "sqlite:" + s.fileOf(svc), Sink: s.broker.URL, SigningKey: key}))
		})
	}
	return s, nil
}

func (s *system) services() []*service { return []*service{s.orders, s.stock, s.payments} }

func (s *system) fileOf(svc *service) string { return filepath.Join(s.dir, svc.name+".db") }

// openServices returns the broker. It acknowledges an event once every
// subscriber has it; on a retry, the inboxes skip those that had it already.
func (s *system) openServices(key string) (http.HandlerFunc, error) {
	inboxes := map[*service]*outbox.Inbox[*sql.Tx]{}
	for _, svc := range s.services() {
		var err error
		if inboxes[svc], err = svc.open(s.ctx, s.fileOf(svc)); err != nil {
			return nil, fmt.Errorf("%s: %w", svc.name, err)
		}
	}
	verifier, err := outbox.NewVerifier(key)
	return func(w http.ResponseWriter, r *http.Request) {
		event, err := verifier.Read(r)
		for svc, inbox := range inboxes {
			if err == nil && svc.reactions[event.Topic] != nil {
				_, err = inbox.Once(r.Context(), event.ID, func(tx *sql.Tx) error { return svc.handle(r.Context(), tx, event) })
			}
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}, err
}

func (s *service) open(ctx context.Context, file string) (_ *outbox.Inbox[*sql.Tx], err error) {
	if s.pool, err = sql.Open("sqlite", file+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"); err != nil {
		return nil, err
	}
	if s.db, err = sqldb.New(ctx, s.pool); err != nil {
		return nil, err
	}
	if err := s.db.CreateTables(ctx); err != nil {
		return nil, err
	}
	if _, err := s.pool.ExecContext(ctx, s.tables); err != nil {
		return nil, err
	}
	s.events = outbox.New(s.db)
	return outbox.NewInbox(s.db, outbox.InboxConfig{Consumer: s.name})
}

func (s *system) stop() {
	s.cancel(nil)
	s.relays.Wait()
	if s.broker != nil {
		s.broker.Close()
	}
	for _, svc := range s.services() {
		if svc.pool != nil {
			_ = svc.pool.Close()
		}
	}
	_ = os.RemoveAll(s.dir)
}
