package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tejime/tejime"
)

// typedAtTerminal returns a real terminal with text waiting to be read.
func typedAtTerminal(t *testing.T, text string) *os.File {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	unlockErr := unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)
	number, numberErr := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	terminal, openErr := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	_, writeErr := keyboard.WriteString(text)
	if err := errors.Join(unlockErr, numberErr, openErr, writeErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return terminal
}

func TestTxAsksOnATerminal(t *testing.T) {
	d := newTxDesk(t)
	d.tx(0, d.saga("t", "/down"), "submit", "-")
	answer := func(text, command string) int {
		_, _, code := runTejime(t.Context(), typedAtTerminal(t, text), append(strings.Fields(command), "--server", d.URL)...)
		return code
	}
	const resolve = "tx resolve t s --outcome done --reason seen"
	for _, command := range []string{resolve, "tx abort t", "tx retry --mode saga"} {
		if code := answer("\n", command); code != exitFailure {
			t.Errorf("%s exited with %d without a yes", command, code)
		}
	}
	if code := answer("no\n", "tx retry --mode saga --yes"); code != 0 {
		t.Errorf("with --yes it exited with %d", code)
	}
	if got, err := d.Client.Get(t.Context(), "t"); err != nil || got.Status != tejime.Running {
		t.Fatalf("it became %+v, %v", got, err)
	}
	if code := answer("y\n", resolve); code != 0 {
		t.Fatalf("with a yes it exited with %d", code)
	}
	if _, err := d.Client.Wait(t.Context(), "t"); err != nil {
		t.Error(err)
	}
}
