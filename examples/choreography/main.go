// Choreography is a saga without a coordinator. Three services, each with its
// own database, react to each other's events:
//
//	orders   --order.placed-->      stock
//	stock    --stock.reserved-->    payments    (or stock.short, to orders)
//	payments --payment.taken-->     orders
//	payments --payment.declined-->  stock, which releases, and orders, which cancels
//
// Each reaction reads through an inbox and writes through an outbox in one local
// transaction, so a crash anywhere loses no step and repeats none.
//
// Run it with: go run ./examples/choreography
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	s, err := startSystem(ctx)
	if err != nil {
		return err
	}
	defer s.stop()
	for _, o := range []order{{ID: 1, Teapots: 2, Yen: 6000}, {ID: 2, Teapots: 9, Yen: 1000}, {ID: 3, Teapots: 3, Yen: 9000}} {
		if err := s.orders.place(ctx, o); err != nil {
			return err
		}
		state, err := await(s, s.orders, "SELECT state FROM orders WHERE id = ? AND state <> 'placed'", o.ID)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "order %d: %s\n", o.ID, state)
	}
	// Nobody knows when a choreography has ended: stock may still be releasing.
	teapots, err := await(s, s.stock, "SELECT teapots FROM stock WHERE teapots > 0")
	if err != nil {
		return err
	}
	yen, err := await(s, s.payments, "SELECT yen FROM wallet")
	fmt.Fprintf(out, "left: %s teapots, %s yen\n", teapots, yen)
	return err
}

// await polls a service's database until a query has a row.
func await(s *system, in *service, query string, args ...any) (value string, err error) {
	for {
		if err := in.pool.QueryRow(query, args...).Scan(&value); !errors.Is(err, sql.ErrNoRows) {
			return value, err
		}
		select {
		case <-s.ctx.Done():
			return "", context.Cause(s.ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
