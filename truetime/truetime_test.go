//go:build linux || darwin

package truetime_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/counter"
	"github.com/tejime/tejime/internal/clock/shm"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/truetime"
)

// A publisher stands in for the daemon.
type publisher struct {
	*shm.Writer
	path string
}

func newPublisher(dir string) publisher {
	path := filepath.Join(dir, "clock")
	w, err := shm.Create(path)
	if err != nil {
		panic(err)
	}
	return publisher{w, path}
}

// publish offers the wall clock's time, with the given epsilon, for an hour.
func (p publisher) publish(epsilon time.Duration) {
	hardware, err := counter.Open()
	if err != nil {
		panic(err)
	}
	r, now := hardware.Read(), instant.Of(time.Now())
	p.Store(bound.Snapshot{Identity: r.Identity, Epoch: 1, Count: r.Count, Lo: now.Add(-epsilon), Hi: now.Add(epsilon), Ceiling: now.Add(time.Hour)})
}

func open(t testing.TB) (*truetime.Clock, publisher) {
	t.Helper()
	p := newPublisher(t.TempDir())
	t.Cleanup(func() { _ = p.Close() })
	clock, err := truetime.Open(p.path)
	if err != nil {
		t.Fatal(err)
	}
	return clock, p
}

func TestAfterAndBeforeAreFalseInsideTheInterval(t *testing.T) {
	clock, p := open(t)
	p.publish(10 * time.Minute)
	for offset, want := range map[time.Duration][2]bool{-time.Hour: {true, false}, 0: {false, false}, time.Hour: {false, true}} {
		after, afterErr := clock.After(time.Now().Add(offset))
		before, beforeErr := clock.Before(time.Now().Add(offset))
		if got := [2]bool{after, before}; got != want || afterErr != nil || beforeErr != nil {
			t.Errorf("%v from now: after and before are %v (%v, %v), want %v", offset, got, afterErr, beforeErr, want)
		}
	}
}

func TestNothingIsCertainWithoutTime(t *testing.T) {
	clock, _ := open(t)
	_, nowErr := clock.Now()
	after, afterErr := clock.After(time.Time{})
	before, beforeErr := clock.Before(time.Now())
	if after || before {
		t.Errorf("after: %v, before: %v", after, before)
	}
	for _, err := range []error{nowErr, afterErr, beforeErr} {
		if !errors.Is(err, truetime.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestWaitOutlastsASpellWithoutTime(t *testing.T) {
	clock, p := open(t)
	stamp := time.Now()
	time.AfterFunc(20*time.Millisecond, func() { p.publish(50 * time.Millisecond) })
	if err := clock.Wait(t.Context(), stamp); err != nil {
		t.Fatal(err)
	}
	if after, err := clock.After(stamp); !after {
		t.Errorf("Wait returned early (%v)", err)
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	clock, p := open(t)
	for _, available := range []bool{false, true} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		err := clock.Wait(ctx, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, truetime.ErrUnavailable) == available {
			t.Errorf("available: %v; got %v", available, err)
		}
		p.publish(0)
	}
}

func TestClockFollowsAFileThatWasMadeAgain(t *testing.T) {
	clock, old := open(t)
	if err := os.Remove(old.path); err != nil {
		t.Fatal(err)
	}
	p := newPublisher(filepath.Dir(old.path))
	defer p.Close()
	p.publish(0)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := clock.Wait(ctx, time.Time{}); err != nil {
		t.Error(err)
	}
}

func TestOpenSaysWhoMakesTheFile(t *testing.T) {
	_, err := truetime.Open(filepath.Join(t.TempDir(), "clock"))
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "tejime time daemon") {
		t.Errorf("got %v", err)
	}
}

func TestNowAllocatesNothing(t *testing.T) {
	clock, p := open(t)
	p.publish(0)
	allocations := testing.AllocsPerRun(1000, func() {
		if _, err := clock.Now(); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations a call", allocations)
	}
}

func BenchmarkNow(b *testing.B) {
	clock, p := open(b)
	p.publish(0)
	b.Run("truetime", func(b *testing.B) {
		for b.Loop() {
			if _, err := clock.Now(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("time", func(b *testing.B) {
		for b.Loop() {
			time.Now()
		}
	})
}
