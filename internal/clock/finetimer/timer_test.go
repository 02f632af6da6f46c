package finetimer

import (
	"testing"
	"time"
)

func TestTimer(t *testing.T) {
	for name, timer := range map[string]Timer{"best": New(), "coarse": newCoarse()} {
		for _, d := range []time.Duration{-1, 0, 50 * time.Microsecond, 5 * time.Millisecond} {
			timer.Set(time.Hour)
			began := time.Now()
			timer.Set(d)
			if fired := timer.Wait(); !fired || time.Since(began) < d {
				t.Errorf("%s: set to %v; fired: %v, after %v", name, d, fired, time.Since(began))
			}
		}
		timer.Set(time.Hour)
		go timer.Close()
		if timer.Wait() {
			t.Errorf("%s fired when closed", name)
		}
		timer.Set(0) // must be harmless
	}
}

func BenchmarkWait50us(b *testing.B) {
	for name, timer := range map[string]Timer{"best": New(), "coarse": newCoarse()} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				timer.Set(50 * time.Microsecond)
				timer.Wait()
			}
		})
		timer.Close()
	}
}
