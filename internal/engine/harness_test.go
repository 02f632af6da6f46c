package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tejime/tejime/internal/api/submission"
	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/test/storetest/memory"
	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/txn/service"
)

// A rig is engines on one store, with scripted participants, in fake time.
type rig struct {
	*engine.Engine // the latest
	t              *testing.T
	store          *memory.Store
	limits         engine.Limits
	services       *service.Directory

	mu        sync.Mutex
	epsilon   time.Duration
	skew      time.Duration
	clockDown bool
	writeTime time.Duration
	// intercept, if set, is given each write in place of the store.
	intercept func(store.Write) error
	answer    func(ctx context.Context, c call) txn.Reply
	calls     []call
	ends      int // that the engines have told their observer of
}

type call struct {
	id, op  string // op is like "stock action"
	attempt int
	at      time.Time
	url     string // where it went, if that was up to a service
}

var (
	done    = txn.Reply{Verdict: txn.ReplyDone}
	refused = txn.Reply{Verdict: txn.ReplyRefused, Detail: "HTTP 422 declined", Result: `"declined"`}
	lost    = txn.Reply{Verdict: txn.ReplyUnknown, Detail: "no reply", Silent: true}

	untilFinished = engine.Wait{For: 24 * time.Hour}
)

// inFakeTime runs a test in a bubble whose clock moves only when all are blocked.
func inFakeTime(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, store: memory.New(), limits: engine.DefaultLimits()}
		r.answer = func(context.Context, call) txn.Reply { return done }
		r.must(r.store.RaiseFormat(t.Context(), store.Format2))
		r.takeOver()
		test(r)
	})
}

// takeOver starts an engine that claims every partition. It tells no other.
func (r *rig) takeOver() { r.must(r.tryTakeOver()) }

func (r *rig) tryTakeOver() error {
	e := engine.New(engine.Config{
		Cluster: "cluster", Scheduler: sched.NewSystem(), Store: slowStore{r.store, r}, Clock: r,
		Callers: map[txn.Kind]engine.Caller{txn.HTTP: participants{r}, txn.Database: participants{r}}, Observer: observer{r},
		Logger: slog.New(slog.DiscardHandler), Limits: r.limits, Dropped: func() {},
		Format: func() store.Format { return store.Format2 },
	})
	r.t.Cleanup(func() {
		stop(e)
		r.set(func() { r.clockDown = false })
		time.Sleep(time.Hour) // for what is still asleep to end
	})
	r.Engine = e
	r.followServices(e)
	partitions, err := r.store.Partitions(r.t.Context())
	r.must(err)
	for number, p := range partitions {
		claimed, err := r.store.Claim(r.t.Context(), store.Fence{Partition: number, Epoch: p.Epoch}, "node")
		r.must(err)
		if err := e.Adopt(r.t.Context(), number, claimed); err != nil {
			return err
		}
	}
	return nil
}

func stop(e *engine.Engine) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	e.Close(now)
}

func (r *rig) restart() {
	stop(r.Engine)
	synctest.Wait()
	r.takeOver()
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) Now() (instant.Interval, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clockDown {
		return instant.Interval{}, errors.New("no time")
	}
	now := instant.Of(time.Now().Add(r.skew))
	return instant.Interval{Earliest: now.Add(-r.epsilon), Latest: now.Add(r.epsilon)}, nil
}

func (r *rig) WhenAfter(s instant.Instant, task func()) {
	go func() {
		for now, err := r.Now(); err != nil || now.Earliest <= s; now, err = r.Now() {
			if err != nil {
				time.Sleep(time.Second)
			} else {
				time.Sleep(s.Sub(now.Earliest) + 1)
			}
		}
		task()
	}()
}

type slowStore struct {
	*memory.Store
	rig *rig
}

func (s slowStore) Write(w store.Write, done func(error)) {
	s.rig.mu.Lock()
	took, apply := s.rig.writeTime, s.rig.intercept
	s.rig.mu.Unlock()
	if apply == nil {
		apply = s.Apply
	}
	time.AfterFunc(took, func() { done(apply(w)) })
}

type participants struct{ *rig }

func (p participants) Call(ctx context.Context, t *txn.Transaction, c txn.Call) txn.Reply {
	made := call{id: t.ID, op: fmt.Sprint(t.Branch(c.Branch).Name, " ", t.Mode.Op(c.Phase)), attempt: c.Attempt, at: time.Now()}
	if c.Target != nil {
		made.url = c.Target.URL
	}
	p.mu.Lock()
	p.calls = append(p.calls, made)
	answer := p.answer
	p.mu.Unlock()
	return answer(ctx, made)
}

// on makes one operation answer differently.
func (r *rig) on(op string, answer func(ctx context.Context, c call) txn.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	others := r.answer
	r.answer = func(ctx context.Context, c call) txn.Reply {
		if c.op == op {
			return answer(ctx, c)
		}
		return others(ctx, c)
	}
}

func always(reply txn.Reply) func(context.Context, call) txn.Reply {
	return func(context.Context, call) txn.Reply { return reply }
}

// after answers once d has passed, unless the call is given up first.
func after(d time.Duration, reply txn.Reply) func(context.Context, call) txn.Reply {
	return func(ctx context.Context, _ call) txn.Reply {
		select {
		case <-time.After(d):
			return reply
		case <-ctx.Done():
			return lost
		}
	}
}

// ops returns the operations that a transaction's participants have seen.
func (r *rig) ops(id string) (ops []string) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		if c.id == id {
			ops = append(ops, c.op)
		}
	}
	return ops
}

func (r *rig) wantOps(id string, want ...string) {
	r.t.Helper()
	if got := r.ops(id); !slices.Equal(got, want) {
		r.t.Errorf("%s: the participants saw %q, want %q", id, got, want)
	}
}

func (r *rig) wantStatus(id string, want txn.Status) *txn.Transaction {
	r.t.Helper()
	synctest.Wait()
	t, err := r.Get(r.t.Context(), id, engine.Wait{})
	r.must(err)
	if t.Status() != want {
		r.t.Fatalf("%s is %v, want %v", id, t.Status(), want)
	}
	return t
}

func (r *rig) define(mode txn.Mode, body string) *txn.Definition {
	r.t.Helper()
	def, err := submission.Transaction(mode, []byte(body))
	r.must(err)
	return def
}

// saga has a step, on a host of its own, for each name. head is more fields.
func (r *rig) saga(id, head string, names ...string) *txn.Definition {
	var steps []string
	for _, name := range names {
		steps = append(steps, fmt.Sprintf(`{"name": %q, "action": "http://%[1]s", "compensate": "http://%[1]s"}`, name))
	}
	return r.define(txn.Saga, fmt.Sprintf(`{"id": %q, %s "steps": [%s]}`, id, head, strings.Join(steps, ",")))
}

// transfer is an open 2PC over the resources a and b.
func (r *rig) transfer(id, head string) *txn.Definition {
	return r.define(txn.TwoPC, fmt.Sprintf(
		`{"id": %q, %s "open": true, "branches": [{"name": "a", "resource": "a"}, {"name": "b", "resource": "b"}]}`, id, head))
}

func (r *rig) start(def *txn.Definition, wait engine.Wait) *txn.Transaction {
	r.t.Helper()
	t, err := r.Start(r.t.Context(), def, wait)
	r.must(err)
	return t
}

func (r *rig) apply(id string, event txn.Event, wait engine.Wait) *txn.Transaction {
	r.t.Helper()
	t, err := r.Apply(r.t.Context(), id, event, wait)
	r.must(err)
	return t
}

func isConflict(err error) bool {
	_, ok := errors.AsType[*txn.ConflictError](err)
	return ok
}

type observer struct{ r *rig }

func (o observer) Changed(before, after *txn.Transaction) {
	if after.Finished() && (before == nil || !before.Finished()) {
		o.r.set(func() { o.r.ends++ })
	}
}

func (observer) Called(*txn.Transaction, txn.Call, txn.Reply, time.Duration) {}
func (observer) Written(time.Duration)                                       {}
func (observer) CommitWaited(time.Duration)                                  {}
