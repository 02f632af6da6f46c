package clock

import (
	"slices"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/clock/protocol"
)

func TestTester(t *testing.T) {
	type second struct{ counter, wall, slept time.Duration }
	steady := func(n int, ppm time.Duration) []second {
		return slices.Repeat([]second{{counter: time.Second + ppm*1000, wall: time.Second}}, n)
	}
	for name, c := range map[string]struct {
		seconds []second
		want    []protocol.Fault
		ok      bool
	}{
		"within the bound":    {steady(100, 190), nil, true},
		"fast":                {steady(30, 250), []protocol.Fault{faultRate}, false},
		"slow":                {steady(33, -250), []protocol.Fault{faultRate}, false},
		"a brief correction":  {slices.Concat(steady(20, 80_000), steady(30, 0)), nil, true},
		"the counter stopped": {slices.Concat([]second{{time.Second, time.Minute, 0}}, steady(30, 0)), []protocol.Fault{faultWallStep}, true},
		"the wall went back":  {[]second{{time.Second, -time.Hour, 0}}, []protocol.Fault{faultWallStep}, true},
		"a pause":             {[]second{{time.Minute, time.Minute, 0}}, []protocol.Fault{faultPause}, true},
		"a known suspend":     {[]second{{time.Second, time.Hour, time.Hour}}, nil, true},
	} {
		var subject tester
		var got []protocol.Fault
		now := comparison{wall: 1e18}
		subject.observe(now)
		for _, s := range c.seconds {
			now.Count, now.wall, now.Identity.Slept = now.Count+s.counter, now.wall.Add(s.wall), now.Identity.Slept+s.slept
			if fault := subject.observe(now); fault != "" {
				got = append(got, fault)
			}
		}
		if !slices.Equal(got, c.want) || subject.check().OK != c.ok {
			t.Errorf("%s: found %v, want %v; %+v", name, got, c.want, subject.check())
		}
	}
}
