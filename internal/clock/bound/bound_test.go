package bound

import (
	"errors"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDriftCoversTwoCountersAndSteering(t *testing.T) {
	const counter, steering = CounterPPM / 1e6, SteeringPPM / 1e6
	if need := 1e6 * ((1+counter)*(1+steering)/(1-counter) - 1); DriftPPM < need || DriftPPM >= need+1 {
		t.Errorf("DriftPPM is %d, but the other rates make it %f", DriftPPM, need)
	}
}

func TestSlackRoundsUpWithoutOverflow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := rapid.Int64Min(0).Draw(t, "d")
		want := new(big.Int).Mul(big.NewInt(d), big.NewInt(DriftPPM))
		want.Add(want, big.NewInt(999_999)).Div(want, big.NewInt(1_000_000))
		if got := Slack(time.Duration(d)) - Grain; int64(got) != want.Int64() {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestNow(t *testing.T) {
	id := Identity{Boot: 1, VM: 5, Slept: time.Hour}
	s := Snapshot{Identity: id, Epoch: 1, Count: time.Minute, Lo: 1000, Hi: 2000, Ceiling: 10e9}
	for name, c := range map[string]struct {
		Reading
		want error
	}{
		"fresh":                {Reading{time.Minute, id}, nil},
		"noise in the sleep":   {Reading{time.Minute, Identity{1, 5, time.Hour + time.Microsecond}}, nil},
		"at the ceiling":       {Reading{time.Minute + 10*time.Second, id}, ErrExpired},
		"centuries later":      {Reading{1<<63 - 1, id}, ErrExpired},
		"the counter ran back": {Reading{time.Minute - 1, id}, ErrDisrupted},
		"another boot":         {Reading{time.Minute, Identity{2, 5, time.Hour}}, ErrDisrupted},
		"migrated":             {Reading{time.Minute, Identity{1, 6, time.Hour}}, ErrDisrupted},
		"blind to vmclock":     {Reading{time.Minute, Identity{1, 0, time.Hour}}, ErrDisrupted},
		"suspended":            {Reading{time.Minute, Identity{1, 5, time.Hour + time.Second}}, ErrDisrupted},
	} {
		if _, err := s.Now(c.Reading); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestIntervalWidensOnlyAfterItsFirmSpell(t *testing.T) {
	s := Snapshot{Slope: 100_000, Firm: time.Second}
	if span := s.Span(time.Second); Epsilon(span) != Grain || Midpoint(span) != 1_000_100_000 {
		t.Errorf("at the end of the spell: %d", span)
	}
	if span := s.Span(2 * time.Second); Epsilon(span) != 651*time.Microsecond+Grain || Midpoint(span) != 2_000_100_000 {
		t.Errorf("a second later: %d", span)
	}
}
