package database

import (
	"context"
	"sync"
	"time"
)

// longestQueue is how long a run waits for the one before it, so that one dead
// connection does not hold up every caller.
const longestQueue = 50 * time.Millisecond

// A sharedQuery lets concurrent callers use one run of a query. Each gets the
// answer of a run that began after it asked, so none sees a stale one. A lone
// caller does not wait.
type sharedQuery[Result any] struct {
	query func(context.Context) (Result, error)

	mu     sync.Mutex
	latest *queryRun[Result]
}

func share[Result any](query func(context.Context) (Result, error)) *sharedQuery[Result] {
	return &sharedQuery[Result]{query: query}
}

type queryRun[Result any] struct {
	cancel context.CancelFunc

	// The sharedQuery's mutex guards these.
	callers int
	closed  bool // to new callers

	// These are set when done is closed.
	done   chan struct{}
	result Result
	err    error
}

// ask returns a result that its caller must not change.
func (q *sharedQuery[Result]) ask(ctx context.Context) (Result, error) {
	run := q.join()
	select {
	case <-run.done:
		return run.result, run.err
	case <-ctx.Done():
		q.leave(run)
		var none Result
		return none, ctx.Err()
	}
}

func (q *sharedQuery[Result]) join() *queryRun[Result] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if previous := q.latest; previous == nil || previous.closed {
		ctx, cancel := context.WithCancel(context.Background())
		q.latest = &queryRun[Result]{cancel: cancel, done: make(chan struct{})}
		go q.execute(ctx, q.latest, previous)
	}
	q.latest.callers++
	return q.latest
}

// leave ends a run that nobody waits for any more.
func (q *sharedQuery[Result]) leave(run *queryRun[Result]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if run.callers--; run.callers == 0 {
		run.closed = true
		run.cancel()
	}
}

func (q *sharedQuery[Result]) execute(ctx context.Context, run, previous *queryRun[Result]) {
	defer run.cancel()
	if previous != nil {
		select {
		case <-previous.done:
		case <-time.After(longestQueue):
		}
	}
	q.mu.Lock()
	run.closed = true
	q.mu.Unlock()
	run.result, run.err = q.query(ctx)
	close(run.done)
}
