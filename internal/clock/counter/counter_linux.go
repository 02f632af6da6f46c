package counter

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tejime/tejime/internal/clock/bound"
)

// A Counter reads CLOCK_MONOTONIC_RAW. It is safe for concurrent use.
type Counter struct {
	boot    uint64
	vdso    uintptr // the kernel's clock_gettime in this process, or 0
	vmclock *vmclock
	vmErr   error // why vmclock is nil

	// Measuring the time spent in suspend would triple the cost of a reading. But
	// a suspend also moves the wall clock away from the monotonic clock, and the
	// coarse forms of those two are nearly free. So slept is measured again only
	// when their distance is no longer wallOffset.
	wallOffset atomic.Int64
	slept      atomic.Int64
}

// Open finds the host's counter and identity.
func Open() (*Counter, error) {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, fmt.Errorf("the clock needs /proc to tell one boot from the next: %w", err)
	}
	offsets, err := os.ReadFile("/proc/self/timens_offsets")
	if errors.Is(err, fs.ErrNotExist) { // a kernel without time namespaces
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the time namespace: %w", err)
	}
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, new(unix.Timespec)); err != nil {
		return nil, fmt.Errorf("reading CLOCK_MONOTONIC_RAW: %w", err)
	}
	c := &Counter{boot: hashOf(string(bootID) + string(offsets)), vdso: findVDSO()}
	c.vmclock, c.vmErr = openVMClock("/dev/vmclock0")
	c.wallOffset.Store(math.MinInt64)
	c.slept.Store(math.MinInt64) // a time namespace can make the true value negative
	return c, nil
}

// Read takes no lock and allocates nothing.
func (c *Counter) Read() bound.Reading {
	count, wallOffset := readClocks(c.vdso)
	if wallOffset != c.wallOffset.Load() {
		c.noteSlept(gap(clock(unix.CLOCK_BOOTTIME).read, clock(unix.CLOCK_MONOTONIC).read))
		c.wallOffset.Store(wallOffset)
	}
	return bound.Reading{
		Count:    time.Duration(count),
		Identity: bound.Identity{Boot: c.boot, VM: c.vmclock.marker(), Slept: time.Duration(c.slept.Load())},
	}
}

// noteSlept only ever raises the value, since a thread may arrive here with a
// measurement from before a suspend.
func (c *Counter) noteSlept(d time.Duration) {
	for old := c.slept.Load(); int64(d) > old && !c.slept.CompareAndSwap(old, int64(d)); {
		old = c.slept.Load()
	}
}

type clock int32

func (id clock) read() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(int32(id), &ts) // fails only for a clock that the kernel lacks
	return time.Duration(ts.Nano())
}

func readClocksBySyscall() (count, wallOffset int64) {
	count = int64(clock(unix.CLOCK_MONOTONIC_RAW).read())
	wall := clock(unix.CLOCK_REALTIME_COARSE).read()
	return count, int64(wall - clock(unix.CLOCK_MONOTONIC_COARSE).read())
}
