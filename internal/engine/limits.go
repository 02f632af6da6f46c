package engine

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tejime/tejime/internal/txn"
)

// Limits bound a node's unfinished work.
type Limits struct {
	// Backlog is the most transactions that may be unfinished. One host's calls
	// may queue up to half of it, so that a dead host leaves room for the others.
	Backlog int
	// BacklogBytes bounds the stored size of the unfinished transactions.
	BacklogBytes int64
	// CallsPerHost is the most calls in the air to one host.
	CallsPerHost int
	// WaitingPerHost is the most callers that may wait for transactions which they
	// began and whose first branch is at one host. More would only wait longer.
	WaitingPerHost int
	// DormantAbove is the backlog from which runs that only wait are kept encoded.
	// That takes less than half the memory, and a few microseconds at each event.
	DormantAbove int
}

// DefaultLimits suit a node with a gigabyte or two of memory to spare.
func DefaultLimits() Limits {
	return Limits{Backlog: 500_000, BacklogBytes: 512 << 20, CallsPerHost: 128, WaitingPerHost: 1024, DormantAbove: 2048}
}

// A backlog counts the unfinished runs.
type backlog struct{ runs, bytes, attention atomic.Int64 }

// A load is what one run adds to the backlog.
type load struct{ runs, bytes, attention int32 }

func (b *backlog) replace(old *load, current load) {
	b.runs.Add(int64(current.runs - old.runs))
	b.bytes.Add(int64(current.bytes - old.bytes))
	b.attention.Add(int64(current.attention - old.attention))
	*old = current
}

// waiting counts callers by host, so that a sick host's do not crowd out the rest.
type waiting struct {
	mu     sync.Mutex
	byHost map[string]int
}

func (w *waiting) join(host string, limit int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHost[host] >= limit {
		return false
	}
	w.byHost[host]++
	return true
}

func (w *waiting) leave(host string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHost[host]--; w.byHost[host] == 0 {
		delete(w.byHost, host)
	}
}

// admit says why a new transaction cannot be taken on, if it cannot.
func (e *Engine) admit(def *txn.Definition) error {
	runs := int(e.backlog.runs.Load())
	if runs >= e.Limits.Backlog {
		return fmt.Errorf("%w: %d transactions are unfinished", ErrBacklog, runs)
	}
	if bytes := e.backlog.bytes.Load(); bytes >= e.Limits.BacklogBytes {
		return fmt.Errorf("%w: unfinished transactions take %d MiB", ErrBacklog, bytes>>20)
	}
	perHost := (e.Limits.Backlog + 1) / 2
	for i := range def.Branches {
		if host := hostOf(&def.Branches[i], txn.Forward); e.lanes.Queued(host) >= perHost {
			return fmt.Errorf("%w: %d calls are waiting for %s", ErrBacklog, perHost, host)
		}
	}
	return nil
}
