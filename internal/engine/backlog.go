package engine

import (
	"fmt"
	"sync"

	"github.com/tejime/tejime/internal/txn"
)

// A BusyHostError is an [ErrBacklog] that concerns only one host's transactions.
type BusyHostError struct {
	Host    string
	waiting string
}

func (e *BusyHostError) Error() string {
	return fmt.Sprintf("%v: %s are waiting on %s", ErrBacklog, e.waiting, e.Host)
}

func (e *BusyHostError) Unwrap() error { return ErrBacklog }

// A load is what runs add to the backlog.
type load struct{ runs, bytes, attention int }

func (l load) plus(other load, sign int) load {
	return load{l.runs + sign*other.runs, l.bytes + sign*other.bytes, l.attention + sign*other.attention}
}

// A charge is one run's load, and the host that it waits on, if any.
type charge struct {
	load
	host string
}

func chargeOf(t *txn.Transaction, bytes int) charge {
	c := charge{load: load{runs: 1, bytes: bytes}}
	if alarm, _ := t.Attention(); alarm != nil {
		c.attention = 1
	}
	for i := range t.Progress {
		if p := &t.Progress[i]; p.State.Pending() {
			c.host = hostOf(&t.Branches[i], p.Phase)
			break
		}
	}
	return c
}

// A backlog counts the unfinished runs.
type backlog struct {
	mu     sync.Mutex
	total  load
	byHost map[string]load
}

// replace changes a run's charge, and returns how many runs there are.
func (b *backlog) replace(old *charge, current charge) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(*old, -1)
	b.add(current, +1)
	*old = current
	return b.total.runs
}

func (b *backlog) add(c charge, sign int) {
	if b.total = b.total.plus(c.load, sign); c.host == "" {
		return
	}
	if share := b.byHost[c.host].plus(c.load, sign); share.runs > 0 {
		b.byHost[c.host] = share
	} else {
		delete(b.byHost, c.host)
	}
}

func (b *backlog) sum() load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// admit says why a new transaction cannot be taken on, if it cannot.
func (b *backlog) admit(def *txn.Definition, limits Limits) error {
	reaches := func(l load, parts int) bool {
		return parts*l.runs >= limits.Backlog || int64(parts*l.bytes) >= limits.BacklogBytes
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if reaches(b.total, 1) {
		return fmt.Errorf("%w: %d transactions of %d MiB in all are unfinished", ErrBacklog, b.total.runs, b.total.bytes>>20)
	}
	if !reaches(b.total, 2) {
		return nil
	}
	for i := range def.Branches {
		for _, phase := range [...]txn.Phase{txn.Forward, txn.Confirm, txn.Undo} {
			host := hostOf(&def.Branches[i], phase)
			if share := b.byHost[host]; reaches(share, 2) {
				return &BusyHostError{host, fmt.Sprintf("%d transactions of %d MiB in all", share.runs, share.bytes>>20)}
			}
		}
	}
	return nil
}
