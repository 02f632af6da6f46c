package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/internal/test/faults/history"
	"github.com/tejime/tejime/outbox"
)

func (l *load) saga(ctx context.Context, client *tejime.Client, random *rand.Rand) {
	l.order(ctx, client, random, history.Order{})
}

func (l *load) tcc(ctx context.Context, client *tejime.Client, random *rand.Rand) {
	l.order(ctx, client, random, history.Order{TCC: true})
}

func (l *load) grpc(ctx context.Context, client *tejime.Client, random *rand.Rand) {
	l.order(ctx, client, random, history.Order{GRPC: true, TCC: random.IntN(2) == 0})
}

func (l *load) relayedSaga(ctx context.Context, client *tejime.Client, random *rand.Rand) {
	l.order(ctx, client, random, history.Order{Relayed: true})
}

func (l *load) order(ctx context.Context, client *tejime.Client, random *rand.Rand, o history.Order) {
	o.Op = l.call()
	var branches []tejime.Branch
	for side := range l.bank {
		branches = append(branches, l.shop.branch(o, side, random.IntN(8) == 0))
	}
	tcc := tejime.TCC{ID: transactionID(o.ID), Timeout: between(random, time.Second, longestTimeout), Branches: branches}
	var result *tejime.Transaction
	var err error
	switch {
	case o.Relayed:
		result, err = pick(random, l.bank[:]...).place(ctx, client, o.ID, asSaga(tcc, random), random.IntN(8) == 0)
	case !o.TCC:
		result, err = client.Run(ctx, asSaga(tcc, random))
	case random.IntN(2) == 0:
		result, err = client.Run(ctx, tcc)
	default:
		tcc.Branches = nil
		result, err = client.Transact(ctx, tcc, func(ctx context.Context, tx *tejime.Tx) error { return addAll(ctx, tx, branches) })
	}
	l.orderReturned(o, result, err)
}

func (l *load) orderReturned(o history.Order, result *tejime.Transaction, err error) {
	l.returned(&o.Op, commitTimestamp(result), err)
	l.record(err, o.Work(), func(h *history.History) { h.Orders = append(h.Orders, o) })
}

// branch returns an order's part on one side. For a saga, see asSaga.
func (s *shop) branch(o history.Order, side int, refuse bool) tejime.Branch {
	name := sideNames()[side]
	if o.GRPC {
		url := s.grpcURLs[side]
		return tejime.Branch{
			Name: name, Try: tejime.Post(url + "Reserve"), Confirm: tejime.Post(url + "Take"), Cancel: tejime.Post(url + "Release"),
			Payload: map[string]string{"order_id": transactionID(o.ID), "sku": skuFor(refuse)},
		}
	}
	call := tejime.Post(s.url + sagaPath(name))
	if o.TCC {
		call = tejime.Post(s.url + tccPath(name))
	}
	return tejime.Branch{Name: name, Try: call, Confirm: call, Cancel: call, Payload: request{ID: o.ID, Refuse: refuse}}
}

// asSaga makes each try an action, and each cancel a compensation.
func asSaga(tcc tejime.TCC, random *rand.Rand) tejime.Saga {
	saga := tejime.Saga{ID: tcc.ID, Timeout: tcc.Timeout}
	for _, b := range tcc.Branches {
		saga.Steps = append(saga.Steps, tejime.Step{Name: b.Name, Action: b.Try, Compensate: b.Cancel, Payload: b.Payload, Barrier: random.IntN(2) == 0})
	}
	return saga
}

func addAll(ctx context.Context, tx *tejime.Tx, branches []tejime.Branch) error {
	for _, b := range branches {
		if _, err := tx.Add(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

var errWithdrawn = errors.New("the order was withdrawn before its commit")

// place starts a saga through the side's outbox, and waits for its end.
func (s *side) place(ctx context.Context, client *tejime.Client, id history.ID, saga tejime.Saga, withdraw bool) (*tejime.Transaction, error) {
	err := s.db.Transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO placed VALUES (%d)", id)); err != nil {
			return err
		}
		if err := outbox.New(s.db).AddSaga(ctx, tx, saga); err != nil || !withdraw {
			return err
		}
		return errWithdrawn
	})
	if errors.Is(err, errWithdrawn) {
		return nil, err
	}
	for err == nil || errors.Is(err, tejime.ErrNotFound) && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond) // until a relay has submitted it
		var result *tejime.Transaction
		if result, err = client.Wait(ctx, saga.ID); result != nil {
			return result, err
		}
	}
	return nil, fmt.Errorf("%w: %w", tejime.ErrOutcomeUnknown, err)
}
