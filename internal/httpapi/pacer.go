package httpapi

import (
	"runtime"
	"sync"
	"time"
)

const (
	// refusalsPerCore a second take about a fiftieth of that core.
	refusalsPerCore              = 100
	minRetryAfter, maxRetryAfter = time.Second, time.Minute
)

// A pacer gives each caller that is refused for overload a turn of its own to
// come back in. Were all told the same second, refusing a large crowd again and
// again would leave no time for the work that was taken on.
type pacer struct {
	gap time.Duration // between turns

	mu   sync.Mutex
	last time.Time // the latest turn given out
}

func newPacer() *pacer {
	return &pacer{gap: time.Second / time.Duration(refusalsPerCore*runtime.GOMAXPROCS(0))}
}

// retryAfter returns whole seconds.
func (p *pacer) retryAfter() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	wait := min(max(p.last.Sub(now), 0)+p.gap, maxRetryAfter)
	p.last = now.Add(wait)
	return max(wait.Round(time.Second), minRetryAfter)
}
