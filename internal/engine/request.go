package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/txn"
)

// Start, Get and Apply may return a transaction together with an error. With a
// rejection from package txn, it is the state that made the request impossible.
// With ErrNotOwner or ctx's error, the request took effect and only its wait was
// cut short. Without a transaction, those two leave the outcome unknown.

// Start begins a run of a validated definition, or joins the run that has its id.
func (e *Engine) Start(ctx context.Context, def *txn.Definition, wait Wait) (*txn.Transaction, error) {
	for {
		t, err := e.begin(ctx, def, wait)
		refused := errors.Is(err, ErrBacklog) || errors.Is(err, store.ErrFull)
		if !refused && !errors.Is(err, errStale) {
			return t, err
		}
		t, joinErr := e.Join(ctx, def, wait)
		switch {
		case !errors.Is(joinErr, store.ErrNotFound):
			return t, joinErr
		case refused:
			return nil, err
		}
	}
}

// Join is Start that begins nothing, and returns store.ErrNotFound instead. Of
// the definition it needs only the id, the mode and the fingerprint.
func (e *Engine) Join(ctx context.Context, def *txn.Definition, wait Wait) (*txn.Transaction, error) {
	// The event keeps it from being answered by a stale run.
	return e.ask(ctx, def.ID, request{event: txn.Tick{}, same: def, wait: wait})
}

// begin writes a new run without looking first: the write's own version check
// finds out whether the id is taken, and errStale then says so.
func (e *Engine) begin(ctx context.Context, def *txn.Definition, wait Wait) (*txn.Transaction, error) {
	services := e.Services()
	if err := e.backlog.admit(services, def, e.Limits); err != nil {
		return nil, err
	}
	// A caller that waits for a delay or a signal puts no load on a host.
	callsAtOnce := len(def.Branches) > 0 && !def.Branches[0].Signal && !def.Branches[0].Delayed()
	if wait.For > 0 && callsAtOnce {
		host := hostOf(services, &def.Branches[0], txn.Forward)
		if !e.waiting.join(host, e.Limits.WaitingPerHost) {
			return nil, &BusyHostError{host, fmt.Sprintf("%d callers", e.Limits.WaitingPerHost)}
		}
		defer e.waiting.leave(host)
	}
	p, err := e.lock(def.ID)
	if err != nil {
		return nil, err
	}
	if p.runs[def.ID] != nil {
		p.mu.Unlock()
		return nil, errStale
	}
	r := &run{partition: p, id: def.ID, services: services}
	turn := r.newTurn(nil)
	r.began = max(turn.now, p.lastBegan+1, p.beginFloor)
	state, effects := txn.Begin(e.Cluster, r.began, def)
	p.enter(r, state)
	e.backlog.replace(&r.charge, chargeOf(services, state, 0))

	w := r.watch(wait, true)
	turn.state, turn.answers = state, []answer{{to: w}}
	turn.take(effects)
	turn.end()
	p.mu.Unlock()
	return r.await(ctx, w, wait.For)
}

// Get returns a transaction, or store.ErrNotFound.
func (e *Engine) Get(ctx context.Context, id string, wait Wait) (*txn.Transaction, error) {
	return e.ask(ctx, id, request{wait: wait})
}

// Apply hands a transaction a request from outside.
func (e *Engine) Apply(ctx context.Context, id string, event txn.Event, wait Wait) (*txn.Transaction, error) {
	for {
		t, err := e.ask(ctx, id, request{event: event, wait: wait})
		if !errors.Is(err, txn.ErrUnreleased) {
			return t, err
		}
		if _, err := e.Get(ctx, id, Wait{For: time.Minute, Until: Decided}); err != nil {
			return nil, err
		}
	}
}

type request struct {
	event txn.Event       // nil only reads
	same  *txn.Definition // if set, the run must be of the same request
	wait  Wait
}

func (e *Engine) ask(ctx context.Context, id string, req request) (*txn.Transaction, error) {
	for {
		r, err := e.find(ctx, id)
		if err != nil {
			return nil, err
		}
		t, err := r.serve(ctx, req)
		if !errors.Is(err, errStale) && !errors.Is(err, store.ErrFull) {
			return t, err
		}
	}
}

// mayBeStale reports whether only a write can show that the run is still the id's. A node
// that was replaced could hold one that has since been purged, and whose id is in use again.
func (r *run) mayBeStale() bool {
	// A run with nothing left to do leaves memory at once, so this request has read it.
	justRead := !r.busy && r.shown.Finished() && !r.shown.Notifying() && len(r.jobs) == 0
	return !justRead
}

// serve is entered with the partition locked, and unlocks it.
func (r *run) serve(ctx context.Context, req request) (*txn.Transaction, error) {
	unlock := r.partition.mu.Unlock
	if r.version == 0 {
		// Its first write may yet find the id taken: see how that goes.
		w := r.watch(Wait{}, false)
		unlock()
		if _, err := r.await(ctx, w, 0); err != nil {
			return nil, err
		}
		return nil, errStale
	}
	r.unpack()
	shown := r.shown
	reused := req.same != nil && (req.same.Mode != shown.Mode || req.same.Fingerprint != shown.Fingerprint)
	if reused {
		req.wait = Wait{}
	}
	var w *watcher
	switch {
	case req.event != nil:
		w = r.watch(req.wait, true)
		r.inbox = append(r.inbox, message{event: req.event, sender: w, needsProof: r.mayBeStale()})
	case req.wait.For > 0 && !req.wait.Until.reached(shown):
		w = r.watch(req.wait, false)
	}
	r.work()
	unlock()
	if w == nil {
		return shown, nil
	}
	t, err := r.await(ctx, w, req.wait.For)
	if reused && t != nil {
		return nil, fmt.Errorf("the id %q is %w", r.id, txn.ErrReused)
	}
	return t, err
}
