package raft

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// retryPause separates attempts to reach a peer.
const retryPause = 50 * time.Millisecond

// pause waits for d or for wake, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// await waits for a future, which Raft may leave unanswered when it shuts down.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// whileRunning returns a context that also ends when the store does.
func (s *Store) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.running, func() { cancel(context.Cause(s.running)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

// A signal wakes all who wait for something to change.
type signal struct {
	mu      sync.Mutex
	changed chan struct{}
}

// next returns a channel that the next change closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
