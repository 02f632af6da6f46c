package httpapi

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCrowdIsToldToComeBackSpreadOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pacer{gap: 10 * time.Millisecond}
		told := map[time.Duration]int{}
		for range 10_000 {
			told[p.retryAfter()]++
		}
		if len(told) != 60 || told[time.Second] != 149 || told[30*time.Second] != 100 || told[time.Minute] < 4000 {
			t.Errorf("callers, by what they were told: %v", told)
		}

		time.Sleep(time.Minute)
		for range 1000 { // fewer than there are turns
			if wait := p.retryAfter(); wait != time.Second {
				t.Fatalf("a trickle is told to wait %v", wait)
			}
			time.Sleep(11 * time.Millisecond)
		}
	})
}
