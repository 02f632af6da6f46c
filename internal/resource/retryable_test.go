package resource_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tejime/tejime"
)

// losesAborts carries every request but an abort.
type losesAborts struct{}

func (losesAborts) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/abort") {
		return nil, errors.Join(errors.New("the abort was lost"), r.Body.Close())
	}
	return http.DefaultTransport.RoundTrip(r)
}

func failing(err error) work { return func(context.Context, *tejime.DatabaseTx) error { return err } }

func TestOnlyAKnownAbortIsRetryable(t *testing.T) {
	t.Parallel()
	b, c := newBank(t)
	cutOff, err := tejime.NewClient(c.URL, tejime.WithHTTPClient(&http.Client{Transport: losesAborts{}}), tejime.WithRetryFor(time.Millisecond))
	must(t, err)
	defer cutOff.Close()

	deadlock := &pgconn.PgError{Code: "40P01"}
	_, anotherAbort := b.both.Transact(t.Context(), eager("another"), failing(deadlock))
	if !errors.Is(anotherAbort, tejime.ErrRetryable) {
		t.Fatalf("%v is not retryable", anotherAbort)
	}
	for account, failure := range []error{deadlock, anotherAbort} {
		shared := eager(tejime.NewID())
		_, err := cutOff.Databases(b.inPG, b.inMy).Transact(t.Context(), shared, then(b.move(account, 0), failing(failure)))
		if !errors.Is(err, tejime.ErrOutcomeUnknown) || errors.Is(err, tejime.ErrRetryable) || errors.Is(err, tejime.ErrAborted) {
			t.Errorf("%v should be unknown, and no more", err)
		}
		if _, ok := errors.AsType[*pgconn.PgError](err); !ok || !errors.Is(err, deadlock) {
			t.Errorf("%v has lost its cause", err)
		}
		_, err = b.both.Transact(t.Context(), shared, b.move(account, 0))
		must(t, err)
		b.wantMoved(t, account, 30)
	}

	tx, _ := b.open(t, eager("joined"))
	if err := b.both.Join(t.Context(), tx.ID(), "part", failing(deadlock)); !errors.Is(err, deadlock) || errors.Is(err, tejime.ErrRetryable) {
		t.Errorf("in a transaction that is still open, Join gave %v", err)
	}
}
