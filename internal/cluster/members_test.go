package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/test/storetest/memory"
)

// idleEngine takes partitions and does nothing with them.
type idleEngine struct{}

func (idleEngine) Adopt(context.Context, int, store.Partition) error { return nil }
func (idleEngine) Epoch(int) uint64                                  { return 0 }
func (idleEngine) Drop(int)                                          {}

func newNode(s Store, log *strings.Builder) *Node {
	return New(Config{
		Address: "a:1", Scheduler: sched.NewSystem(), Store: s, Engine: idleEngine{},
		Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
}

func (n *Node) step(ctx context.Context) error {
	n.beat(ctx)
	n.reconcile(ctx)
	return n.Ready()
}

func TestTwoNodesWithOneAddressAreToldSo(t *testing.T) {
	var log strings.Builder
	shared := memory.New()
	first, second := newNode(shared, &log), newNode(shared, &log)
	// So far, this is a restart.
	if err := errors.Join(first.step(t.Context()), second.step(t.Context())); err != nil {
		t.Fatal(err)
	}
	for _, n := range []*Node{first, second, first, second} {
		if err := n.step(t.Context()); !errors.Is(err, errTwin) {
			t.Fatalf("got %v, want %v", err, errTwin)
		}
	}
	if err := second.step(t.Context()); err != nil {
		t.Errorf("once the other has stopped: %v", err)
	}
}

func TestOutageIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	closed := memory.New()
	closed.Close()
	n := newNode(closed, &log)
	for range 5 {
		if err := n.step(t.Context()); !errors.Is(err, ErrStoreUnavailable) || !errors.Is(err, store.ErrClosed) {
			t.Fatalf("got %v", err)
		}
	}
	if lines := strings.Count(log.String(), "\n"); lines != 2 { // the heartbeat's and the partitions'
		t.Errorf("logged:\n%s", &log)
	}
}

// A brokenClock has no time while it is true.
type brokenClock bool

func (c *brokenClock) Now() (instant.Interval, error) {
	if *c {
		return instant.Interval{}, errors.New("no primary answers")
	}
	return instant.Interval{}, nil
}

func TestANodeThatAloneHasNoTimeOwnsNothing(t *testing.T) {
	shared := memory.New()
	var clocks [3]brokenClock
	var nodes []*Node
	for i, address := range []string{"a:1", "b:1", "c:1"} {
		nodes = append(nodes, New(Config{
			Address: address, Scheduler: sched.NewSystem(), Store: shared, Engine: idleEngine{}, Clock: &clocks[i], Logger: slog.New(slog.DiscardHandler),
		}))
	}
	for _, stage := range []struct {
		broken [3]brokenClock
		owners []string
	}{
		{[3]brokenClock{true, false, false}, []string{"b:1", "c:1"}},
		{[3]brokenClock{false, false, false}, []string{"a:1", "b:1", "c:1"}},
		{[3]brokenClock{true, true, true}, []string{"a:1", "b:1", "c:1"}},
		{[3]brokenClock{false, true, true}, []string{"a:1"}},
	} {
		clocks = stage.broken
		for range 2 * deadAfter {
			for _, n := range nodes {
				if err := n.step(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
		}
		if got := slices.Sorted(slices.Values(nodes[0].Owners())); !slices.Equal(got, stage.owners) {
			t.Errorf("with the clocks broken as %v, the owners are %v, want %v", clocks, got, stage.owners)
		}
	}
}

func TestNodesWithoutTimeKeepServingWhenTheLastWithItLeaves(t *testing.T) {
	withTrio(t, time.Second, answers, func(x *trio) {
		broken := brokenClock(true)
		x.a.config.Clock, x.c.config.Clock = &broken, &broken
		for range 2 * deadAfter { // They have yet to hand their shares to b.
			for _, n := range []*Node{x.a, x.b, x.c} {
				n.beat(x.t.Context())
			}
		}
		if err := x.b.Leave(x.t.Context()); err != nil {
			x.t.Fatal(err)
		}
		x.a.reconcile(x.t.Context()) // before its next heartbeat
		if got := x.a.Owners(); !slices.Contains(got, "a:1") || !slices.Contains(got, "c:1") {
			x.t.Errorf("the owners are %v", got)
		}
	})
}
