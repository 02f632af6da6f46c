package tejime_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/tejimetest"
)

// A service is a participant whose paths say how it answers: /ok echoes the
// body, /no refuses, /later accepts, and /stuck fails.
type service struct {
	url   string
	mu    sync.Mutex
	calls []string // "branch op"
}

func newService(t *testing.T) *service {
	s := new(service)
	statuses := map[string]int{"/ok": 200, "/later": 202, "/no": 422, "/stuck": 500}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.calls = append(s.calls, r.Header.Get("Tejime-Branch")+" "+r.Header.Get("Tejime-Op"))
		s.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(statuses[r.URL.Path])
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *service) op(path string) tejime.Operation { return tejime.Post(s.url + path) }

func (s *service) saga(id, path string) tejime.Saga {
	return tejime.Saga{ID: id, Steps: []tejime.Step{{Name: "s", Action: s.op(path), Compensate: s.op("/ok"), Barrier: true}}}
}

func (s *service) tcc(name, try string) tejime.Branch {
	return tejime.Branch{Name: name, Try: s.op(try), Confirm: s.op("/ok"), Cancel: s.op("/ok"), Payload: name}
}

func (s *service) want(t *testing.T, calls ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := slices.Sorted(slices.Values(s.calls)); !slices.Equal(got, calls) {
		t.Errorf("the participant got %q, want %q", got, calls)
	}
}

func wantStatus(t *testing.T, want tejime.Status) func(*tejime.Transaction, error) *tejime.Transaction {
	return func(got *tejime.Transaction, err error) *tejime.Transaction {
		t.Helper()
		if got == nil || got.Status != want || (err != nil) != errors.Is(err, tejime.ErrAborted) {
			t.Fatalf("got %+v, %v; want %s", got, err, want)
		}
		return got
	}
}

func TestAgainstACoordinator(t *testing.T) {
	client := tejimetest.New(t).Client
	for name, test := range map[string]func(*testing.T, *tejime.Client, *service){
		"any id comes back as it went":        testOddIDs,
		"the same id joins or is refused":     testSameID,
		"2PC":                                 testTwoPC,
		"a refused try":                       testRefusedTry,
		"a first phase run by the caller":     testCallerRunsFirstPhase,
		"Transact aborts on the way out":      testTransactAborts,
		"a commit after the timeout":          testLateCommit,
		"report, resolve, retry and abort":    testInterventions,
		"lists go on past one page":           testLongList,
		"the time is after commit timestamps": testTime,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, client, newService(t))
		})
	}
}

func testOddIDs(t *testing.T, client *tejime.Client, s *service) {
	for _, id := range []string{"a/b", "a//b/../c", "注文 1", "%2F?#+&", "...", strings.Repeat("x", 128), tejime.NewID()} {
		wantStatus(t, tejime.Committed)(client.Run(t.Context(), s.saga(id, "/ok")))
		got := wantStatus(t, tejime.Committed)(client.Get(t.Context(), id))
		if history, err := client.History(t.Context(), id); got.ID != id || err != nil || history.Events[0].Type != "began" {
			t.Errorf("%q came back as %q, with history %v, %v", id, got.ID, history, err)
		}
	}
}

func testSameID(t *testing.T, client *tejime.Client, s *service) {
	for range 2 {
		wantStatus(t, tejime.Committed)(client.Run(t.Context(), s.saga("same", "/ok")))
	}
	_, err := client.Run(t.Context(), s.saga("same", "/no"))
	wantKinds(t, err, tejime.ErrIDReused)
	_, err = client.Get(t.Context(), "never-seen")
	wantKinds(t, err, tejime.ErrNotFound)
	s.want(t, "s action")
}

func testTwoPC(t *testing.T, client *tejime.Client, s *service) {
	branch := func(name string) tejime.Branch {
		return tejime.Branch{Name: name, Prepare: s.op("/ok"), Commit: s.op("/ok"), Rollback: s.op("/ok")}
	}
	wantStatus(t, tejime.Committed)(client.Run(t.Context(), tejime.TwoPC{ID: "2pc", Branches: []tejime.Branch{branch("a")}}))
	// Only the first of these runs the work.
	for _, name := range []string{"b", "c"} {
		wantStatus(t, tejime.Committed)(client.Transact(t.Context(), tejime.TwoPC{ID: "open-2pc"}, func(ctx context.Context, tx *tejime.Tx) error {
			_, err := tx.Add(ctx, branch(name))
			return err
		}))
	}
	s.want(t, "a commit", "a prepare", "b commit", "b prepare")
}

func testRefusedTry(t *testing.T, client *tejime.Client, s *service) {
	tx, err := client.Begin(t.Context(), tejime.TCC{ID: "refused"})
	if err != nil {
		t.Fatal(err)
	}
	if state, err := tx.Add(t.Context(), s.tcc("a", "/ok")); err != nil || string(state.Result) != `"a"` {
		t.Fatalf("got %+v, %v", state, err)
	}
	_, err = tx.Add(t.Context(), s.tcc("b", "/no"))
	wantKinds(t, err, tejime.ErrRefused)
	got, err := tx.Commit(t.Context())
	if wantKinds(t, err, tejime.ErrAborted); got.Reason.Branch != "b" {
		t.Errorf("the reason is %+v", got.Reason)
	}
	_, err = tx.Add(t.Context(), s.tcc("c", "/ok"))
	wantKinds(t, err, tejime.ErrAborted)
	s.want(t, "a cancel", "a try", "b cancel", "b try")
}

func testCallerRunsFirstPhase(t *testing.T, client *tejime.Client, s *service) {
	tx, err := client.Begin(t.Context(), tejime.TCC{ID: "mine"})
	if err != nil {
		t.Fatal(err)
	}
	state, err := tx.Add(t.Context(), tejime.Branch{Name: "a", Confirm: s.op("/ok"), Cancel: s.op("/ok")})
	if err != nil {
		t.Fatal(err)
	}
	_, err = tx.Commit(t.Context())
	wantKinds(t, err, tejime.ErrConflict)

	try, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/ok", nil)
	state.SetHeaders(try.Header)
	response, err := http.DefaultClient.Do(try)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	tx.MarkPrepared("a")
	wantStatus(t, tejime.Committed)(tx.Commit(t.Context()))
	_, err = tx.Abort(t.Context(), "too late")
	wantKinds(t, err, tejime.ErrConflict)
	s.want(t, "a confirm", "a try")
}

func testTransactAborts(t *testing.T, client *tejime.Client, s *service) {
	failure := errors.New("out of\npaper: " + strings.Repeat("紙", 2000))
	for id, end := range map[string]func(context.Context, *tejime.Tx, context.CancelFunc) error{
		"fails":   func(context.Context, *tejime.Tx, context.CancelFunc) error { return failure },
		"panics":  func(context.Context, *tejime.Tx, context.CancelFunc) error { panic(failure) },
		"cancels": func(_ context.Context, _ *tejime.Tx, cancel context.CancelFunc) error { cancel(); return nil },
		"forgets": func(ctx context.Context, tx *tejime.Tx, _ context.CancelFunc) error {
			_, err := tx.Add(ctx, tejime.Branch{Name: "unprepared", Confirm: s.op("/ok"), Cancel: s.op("/ok")})
			return err
		},
	} {
		func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer func() {
				if recovered := recover(); (recovered != nil) != (id == "panics") {
					t.Errorf("%s: recovered %v", id, recovered)
				}
			}()
			_, err := client.Transact(ctx, tejime.TCC{ID: id, Timeout: time.Hour}, func(ctx context.Context, tx *tejime.Tx) error { return end(ctx, tx, cancel) })
			if !errors.Is(err, tejime.ErrAborted) || errors.Is(err, failure) != (id == "fails") {
				t.Errorf("%s: %.200v", id, err)
			}
		}()
		if got, err := client.Get(t.Context(), id); err != nil || !got.Status.Aborts() || strings.Contains(string(got.Raw), "paper") {
			t.Errorf("%s: left %+v, %v", id, got, err)
		}
	}
}

func testLateCommit(t *testing.T, client *tejime.Client, _ *service) {
	tx, err := client.Begin(t.Context(), tejime.TCC{ID: "late", Timeout: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	wantStatus(t, tejime.Aborted)(client.Wait(t.Context(), tx.ID()))
	_, err = tx.Commit(t.Context())
	if aborted, ok := errors.AsType[*tejime.AbortedError](err); !ok || aborted.Transaction.Reason.Code != tejime.ReasonTimeout {
		t.Errorf("got %v", err)
	}
}

func testInterventions(t *testing.T, client *tejime.Client, s *service) {
	ctx := t.Context()
	async := s.saga("reported", "/later")
	async.Steps[0].Async = true
	for _, saga := range []tejime.Saga{async, s.saga("resolved", "/stuck"), s.saga("abandoned", "/stuck")} {
		wantStatus(t, tejime.Running)(client.Start(ctx, saga))
	}
	_, err := client.Abort(ctx, "resolved", tejime.Note{BeganAt: time.Now().Add(-time.Hour)})
	wantKinds(t, err, tejime.ErrNotFound)
	_, err = client.Resolve(ctx, "resolved", "s", tejime.Resolution{Outcome: tejime.OutcomeRefused, Reason: "stale", BeganAt: time.Now().Add(-time.Hour)})
	wantKinds(t, err, tejime.ErrNotFound)
	_, reportErr := client.Report(ctx, "reported", "s", tejime.Report{Operation: tejime.OpAction, Outcome: tejime.OutcomeDone, Result: 7})
	_, retryErr := client.Retry(ctx, "resolved", tejime.Note{})
	_, resolveErr := client.Resolve(ctx, "resolved", "s", tejime.Resolution{Outcome: tejime.OutcomeDone, Result: 7, Reason: "checked"})
	_, abortErr := client.Abort(ctx, "abandoned", tejime.Note{Reason: "enough", By: "ops"})
	if err := errors.Join(reportErr, retryErr, resolveErr, abortErr); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"reported", "resolved"} {
		var result int
		if err := wantStatus(t, tejime.Committed)(client.Wait(ctx, id)).DecodeResult("s", &result); err != nil || result != 7 {
			t.Errorf("%s has the result %d, %v", id, result, err)
		}
	}
	if reason := wantStatus(t, tejime.Aborted)(client.Wait(ctx, "abandoned")).Reason.String(); reason != "requested: enough" {
		t.Errorf("the reason is %q", reason)
	}
}

func testLongList(t *testing.T, client *tejime.Client, s *service) {
	const count = 130
	labels := map[string]string{"batch": "a&b=c"}
	var runs sync.WaitGroup
	for i := range count {
		saga := s.saga(fmt.Sprint("listed-", i), "/ok")
		saga.Labels = labels
		runs.Go(func() {
			if _, err := client.Run(t.Context(), saga); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	seen := map[string]bool{}
	filter := tejime.Filter{Labels: labels, Mode: tejime.ModeSaga, Status: tejime.Committed, Since: time.Now().Add(-time.Hour), Until: time.Now().Add(time.Hour)}
	for got, err := range client.List(t.Context(), filter) {
		if err != nil || seen[got.ID] {
			t.Fatalf("got %+v, %v", got, err)
		}
		seen[got.ID] = true
	}
	if len(seen) != count {
		t.Errorf("listed %d of %d", len(seen), count)
	}
}

func testTime(t *testing.T, client *tejime.Client, s *service) {
	got := wantStatus(t, tejime.Committed)(client.Run(t.Context(), s.saga("timed", "/ok")))
	now, err := client.Time(t.Context())
	if err != nil || got.CommitTimestamp.Before(got.BeganAt) || !now.Latest.After(got.CommitTimestamp) {
		t.Errorf("began %s and committed %s; now it is %+v, %v", got.BeganAt, got.CommitTimestamp, now, err)
	}
	if horizon, err := client.Horizon(t.Context()); err != nil || horizon.Cluster == "" {
		t.Errorf("the horizon is %+v, %v", horizon, err)
	}
}

func TestRunOutlivesARestart(t *testing.T) {
	coordinator, s := tejimetest.New(t), newService(t)
	saga := s.saga("t", "/later")
	saga.Steps[0].Async = true
	wantStatus(t, tejime.Running)(coordinator.Client.Start(t.Context(), saga))
	outcome := make(chan error, 1)
	go func() {
		_, err := coordinator.Client.Run(t.Context(), saga)
		outcome <- err
	}()
	if err := coordinator.Restart(); err != nil {
		t.Fatal(err)
	}
	_, err := coordinator.Client.Report(t.Context(), "t", "s", tejime.Report{Operation: tejime.OpAction, Outcome: tejime.OutcomeDone})
	if err := errors.Join(err, <-outcome); err != nil {
		t.Error(err)
	}
}
