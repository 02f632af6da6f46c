package counter

import (
	"bytes"
	"debug/elf"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readClocks returns the raw counter, and then how far the coarse wall clock is
// ahead of the coarse monotonic clock.
func readClocks(vdso uintptr) (count, wallOffset int64) {
	if vdso == 0 {
		return readClocksBySyscall()
	}
	return readClocksByVDSO(vdso)
}

func readClocksByVDSO(clockGettime uintptr) (count, wallOffset int64)

// findVDSO returns the address of clock_gettime in the library that the kernel
// maps into every process, or 0.
func findVDSO() uintptr {
	const atSysinfoEHDR = 33
	auxv, _ := unix.Auxv() // without it, the system call serves
	for _, entry := range auxv {
		if entry[0] == atSysinfoEHDR && entry[1] != 0 {
			return findSymbol(entry[1], "__vdso_clock_gettime")
		}
	}
	return 0
}

func findSymbol(base uintptr, name string) uintptr {
	// The image is a few pages. Only the parts that its headers name are touched.
	const maxImageBytes = 1 << 20
	image, err := elf.NewFile(bytes.NewReader(unsafe.Slice((*byte)(unsafe.Add(nil, base)), maxImageBytes)))
	if err != nil {
		return 0
	}
	symbols, _ := image.DynamicSymbols() // an error leaves none
	for _, symbol := range symbols {
		if symbol.Name != name {
			continue
		}
		for _, segment := range image.Progs {
			if segment.Type == elf.PT_LOAD {
				return base + uintptr(symbol.Value-segment.Vaddr+segment.Off)
			}
		}
	}
	return 0
}
