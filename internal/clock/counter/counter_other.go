//go:build !linux && !darwin

package counter

import (
	"crypto/rand"
	"runtime"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
)

// A Counter reads Go's monotonic clock. Its identity is its own, so it cannot
// share snapshots with another. It is safe for concurrent use.
type Counter struct {
	origin time.Time
	boot   uint64
}

// Open starts a counter.
func Open() (*Counter, error) { return &Counter{origin: time.Now(), boot: hashOf(rand.Text())}, nil }

// Read takes no lock and allocates nothing.
func (c *Counter) Read() bound.Reading {
	return bound.Reading{Count: time.Since(c.origin), Identity: bound.Identity{Boot: c.boot}}
}

// Checks says what the host is fit for.
func (*Counter) Checks() []Check {
	return []Check{{"counter", false, "Go's monotonic clock; " + runtime.GOOS + " is for developing on one node only"}}
}
