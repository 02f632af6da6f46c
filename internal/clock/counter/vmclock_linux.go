package counter

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The start of struct vmclock_abi in the kernel's linux/vmclock-abi.h.
const (
	vmclockMagic        = 0x4b4c4356
	vmclockVersionAt    = 8
	vmclockDisruptionAt = 16
)

// A vmclock is the page in which a hypervisor announces that it has disturbed
// the counter, as in a live migration or a restore from a snapshot.
type vmclock struct{ disruption *atomic.Uint64 }

func openVMClock(path string) (*vmclock, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	unmap := func(page []byte) { _ = unix.Munmap(page) }
	if binary.LittleEndian.Uint32(page) != vmclockMagic || binary.LittleEndian.Uint16(page[vmclockVersionAt:]) != 1 {
		unmap(page)
		return nil, fmt.Errorf("%s is not a vmclock page of version 1", path)
	}
	v := &vmclock{disruption: (*atomic.Uint64)(unsafe.Pointer(&page[vmclockDisruptionAt]))}
	runtime.AddCleanup(v, unmap, page)
	return v, nil
}

// marker is 0 only for a nil vmclock.
func (v *vmclock) marker() uint64 {
	if v == nil {
		return 0
	}
	marker := v.disruption.Load()
	runtime.KeepAlive(v)
	return max(marker+1, 1)
}
