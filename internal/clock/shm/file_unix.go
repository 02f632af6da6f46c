//go:build linux || darwin

package shm

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	supported = true
	// openWithoutWaiting keeps a path that names a pipe from hanging the caller.
	openWithoutWaiting = unix.O_NONBLOCK
)

func mapFile(file *os.File, writable bool) ([]byte, error) {
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	return unix.Mmap(int(file.Fd()), 0, fileBytes, protection, unix.MAP_SHARED)
}

func unmap(data []byte) { _ = unix.Munmap(data) }

func lock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another Tejime node or time daemon is publishing to it")
	}
	return err
}

// release unlocks by hand, because a mapping keeps the lock alive past Close.
func release(file *os.File) error {
	return errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_UN), file.Close())
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
