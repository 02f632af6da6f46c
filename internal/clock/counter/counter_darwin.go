package counter

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tejime/tejime/internal/clock/bound"
)

// A Counter reads CLOCK_UPTIME_RAW. It is safe for concurrent use.
type Counter struct{ boot uint64 }

// Open finds the host's counter and identity.
func Open() (*Counter, error) {
	session, err := unix.Sysctl("kern.bootsessionuuid")
	if err != nil {
		return nil, fmt.Errorf("reading the boot session's id: %w", err)
	}
	return &Counter{boot: hashOf(session)}, nil
}

// Read takes no lock.
func (c *Counter) Read() bound.Reading {
	count := clock(unix.CLOCK_UPTIME_RAW).read()
	slept := gap(clock(unix.CLOCK_MONOTONIC_RAW).read, clock(unix.CLOCK_UPTIME_RAW).read)
	return bound.Reading{Count: count, Identity: bound.Identity{Boot: c.boot, Slept: slept}}
}

// Checks says what the host is fit for.
func (*Counter) Checks() []Check {
	return []Check{{"counter", false, "CLOCK_UPTIME_RAW; macOS is for development only"}}
}

type clock int32

func (id clock) read() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(int32(id), &ts) // fails only for a clock that the kernel lacks
	return time.Duration(ts.Nano())
}
