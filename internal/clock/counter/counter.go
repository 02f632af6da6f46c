// Package counter reads the host's unslewed hardware counter, together with
// what tells whether that counter has run without a break.
//
// Go's own monotonic clock will not do: on Linux it is CLOCK_MONOTONIC, which
// chrony may slew by 83,333 ppm.
package counter

import (
	"hash/fnv"
	"time"
)

// A Check is one finding about the host's fitness to keep time.
type Check struct {
	Name   string
	OK     bool
	Detail string
}

func hashOf(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

// gap measures how far one clock is ahead of another that has the same rate. It
// never overstates, and it tries again if the thread was interrupted.
func gap(ahead, behind func() time.Duration) time.Duration {
	const tolerance = 100 * time.Microsecond
	for {
		before, value, after := behind(), ahead(), behind()
		if after-before <= tolerance {
			return value - after
		}
	}
}
