//go:build linux && !amd64

package counter

func findVDSO() uintptr { return 0 }

func readClocks(uintptr) (count, wallOffset int64) { return readClocksBySyscall() }
