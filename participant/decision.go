package participant

import (
	"context"
	"errors"
	"fmt"

	"github.com/tejime/tejime"
)

// ErrUnknownRun means that the coordinator cannot speak for a branch: it never
// saw the transaction or has forgotten it, the id now belongs to another run, or
// it is another cluster. This does not mean aborted. Keep the reservation, and
// have a person look.
var ErrUnknownRun = errors.New("the coordinator does not know this run of the transaction")

// Decision asks what was decided for ref's transaction, and changes nothing.
// Read the answer with [tejime.Status.Commits] and [tejime.Status.Aborts];
// while it is neither, and after any error, the branch must go on waiting.
func Decision(ctx context.Context, client *tejime.Client, ref Ref) (tejime.Status, error) {
	run, err := findRun(ctx, client, ref)
	if err != nil {
		return "", err
	}
	return run.Status, nil
}

// Expire asks the coordinator to abort ref's transaction, because its
// reservation has been held for too long, and follows the answer:
//
//   - It aborts: release runs through the barrier in place of the branch's cancel
//     and cleanup, unless they have run already. A saga's step is left to the
//     coordinator, which compensates in order.
//   - It commits, or is a saga past its pivot: the reservation stands.
//   - An error: the reservation stands. Ask again later.
//
// release gets the stored result of the try. If it is nil, the reservation stands
// until the coordinator's own cancel arrives.
func (b *Barrier[Tx]) Expire(ctx context.Context, client *tejime.Client, ref Ref, release func(tx Tx, result []byte) error) (tejime.Status, error) {
	run, err := requestAbort(ctx, client, ref)
	if err != nil {
		return "", err
	}
	if !run.Status.Aborts() || run.Mode == tejime.ModeSaga || release == nil {
		return run.Status, nil
	}
	err = b.db.Transact(ctx, b.options, func(tx Tx) error {
		return b.withRow(ctx, tx, Call{Ref: ref, Op: tejime.OpCancel}, func(r *row) error {
			if r.state != reserved {
				return nil // nothing is held; the rest is up to the coordinator's cancel
			}
			return r.finish(ctx, cancelled, func(result []byte) error { return release(tx, result) }, nil)
		})
	})
	if err != nil {
		return "", fmt.Errorf("the transaction aborts, but the reservation is not released yet: %w", err)
	}
	return run.Status, nil
}

// requestAbort names the run, so as not to abort a stranger that has the same id.
func requestAbort(ctx context.Context, client *tejime.Client, ref Ref) (*tejime.Transaction, error) {
	run, err := findRun(ctx, client, ref)
	if err != nil || run.Status.Decided() {
		return run, err
	}
	run, err = client.Abort(ctx, ref.Transaction, tejime.Note{
		BeganAt: ref.BeganAt, Reason: "the reservation of branch " + ref.Branch + " expired", By: "participant",
	})
	if errors.Is(err, tejime.ErrConflict) && run != nil {
		err = nil // too late, which is an answer
	}
	return ref.match(run, err)
}

func findRun(ctx context.Context, client *tejime.Client, ref Ref) (*tejime.Transaction, error) {
	if err := ref.check(); err != nil {
		return nil, err
	}
	horizon, err := client.Horizon(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask the coordinator for its cluster: %w", err)
	}
	if horizon.Cluster != ref.Cluster {
		return nil, fmt.Errorf("%w: it belongs to cluster %q, and the client talks to %q", ErrUnknownRun, ref.Cluster, horizon.Cluster)
	}
	return ref.match(client.Get(ctx, ref.Transaction))
}

// match passes on the coordinator's answer only if it is about r's run.
func (r Ref) match(run *tejime.Transaction, err error) (*tejime.Transaction, error) {
	switch {
	case errors.Is(err, tejime.ErrNotFound):
		return nil, fmt.Errorf("%w: %w", ErrUnknownRun, err)
	case err != nil:
		return nil, err
	case !run.BeganAt.Equal(r.BeganAt):
		return nil, fmt.Errorf("%w: the id %q has been used again", ErrUnknownRun, r.Transaction)
	case run.Branch(r.Branch) == nil:
		return nil, fmt.Errorf("%w: transaction %q has no branch %q", ErrUnknownRun, r.Transaction, r.Branch)
	}
	return run, nil
}
