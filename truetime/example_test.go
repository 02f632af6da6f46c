//go:build linux || darwin

package truetime_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tejime/tejime/truetime"
)

// commitWait stamps a write so that every write which starts later, on any
// host, gets a greater stamp.
func commitWait(ctx context.Context, path string, write func(time.Time) error) error {
	clock, err := truetime.Open(path) // once per process; usually truetime.DefaultPath
	if err != nil {
		return err
	}
	now, err := clock.Now()
	if err != nil {
		return err // it wraps truetime.ErrUnavailable: try again later
	}
	if err := write(now.Latest); err != nil {
		return err
	}
	return clock.Wait(ctx, now.Latest) // tell nobody of the write until this returns
}

func Example() {
	path, stop := startDaemon()
	defer stop()

	var stamps []time.Time
	for range 2 {
		err := commitWait(context.Background(), path, func(stamp time.Time) error {
			stamps = append(stamps, stamp)
			return nil
		})
		if err != nil {
			fmt.Println(err)
			return
		}
	}
	fmt.Println("in order:", stamps[0].Before(stamps[1]))
	// Output: in order: true
}

func ExampleClock_Before() {
	path, stop := startDaemon()
	defer stop()
	clock, err := truetime.Open(path)
	if err != nil {
		fmt.Println(err)
		return
	}
	now, err := clock.Now()
	if err != nil {
		fmt.Println(err)
		return
	}

	// The holder of a lease acts only while Before holds, and another host takes
	// the lease only once After does.
	expiry := now.Earliest.Add(10 * time.Minute)
	held, _ := clock.Before(expiry) // false on an error, which is the safe answer
	free, _ := clock.After(expiry)
	fmt.Println("held:", held, "free:", free)
	// Output: held: true free: false
}

// startDaemon stands in for "tejime time daemon".
func startDaemon() (path string, stop func()) {
	dir, err := os.MkdirTemp("", "truetime")
	if err != nil {
		log.Fatal(err)
	}
	p := newPublisher(dir)
	p.publish(50 * time.Microsecond)
	return p.path, func() { _, _ = p.Close(), os.RemoveAll(dir) }
}
