package finetimer

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A timerfd is read through Go's poller, so waiting holds no thread.
type timerfd struct {
	file *os.File
	raw  syscall.RawConn
}

func newFine() (Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	raw, err := file.SyscallConn()
	return timerfd{file: file, raw: raw}, err
}

func (t timerfd) Set(d time.Duration) {
	// Zero would disarm it. Both calls fail only once the timer is closed.
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(d), 1))}
	_ = t.raw.Control(func(fd uintptr) { _ = unix.TimerfdSettime(int(fd), 0, &setting, nil) })
}

func (t timerfd) Wait() bool {
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err == nil
}

func (t timerfd) Close() { _ = t.file.Close() }
