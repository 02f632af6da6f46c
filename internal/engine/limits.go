package engine

import (
	"fmt"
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
}

// DefaultLimits suit a node with a gigabyte or two of memory to spare.
func DefaultLimits() Limits {
	return Limits{Backlog: 500_000, BacklogBytes: 512 << 20, CallsPerHost: 128}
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
