package protocol

import (
	"fmt"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// A Loss describes a cluster that ran on after a copy of its record was made.
type Loss struct {
	// Copied and Stopped are by the wall clock. Stopped may be late.
	Copied, Stopped instant.Instant
	// Issued, if set, is a time that the cluster is known to have reached.
	Issued instant.Instant
	// MaxJump is as in Config.
	MaxJump time.Duration
	// Random must differ each time.
	Random uint64
}

// Raise returns the record to store in place of the copy, and a time that the
// cluster had reached when the copy was made.
//
// A primary steers toward the wall clock, so its lead has not grown unless that
// clock was stepped. The next primary waits out one Horizon from there, by when
// all that was lent out has expired. It finds another cluster's id in the
// record, so it takes nothing from a file that was left behind.
func Raise(stored store.Register, loss Loss) (raised []byte, reached instant.Instant, err error) {
	old, err := decodeRecord(stored)
	if err != nil {
		return nil, 0, fmt.Errorf("the clock's record: %w", err)
	}
	config := Config{MaxJump: loss.MaxJump}.withDefaults()
	floor := max(old.Floor, loss.Issued, loss.Stopped.Add(max(0, old.Floor.Sub(loss.Copied))))
	if floor > bound.MaxInstant.Add(-2*config.Horizon) {
		return nil, 0, fmt.Errorf("%v is past the range of cluster time; correct the wall clock", floor)
	}
	if jump := floor.Sub(old.Ceiling); old.Ceiling != 0 && jump > config.MaxJump {
		return nil, 0, fmt.Errorf("cluster time would jump from %v to %v, which cannot be undone; "+
			"correct the wall clock or, if it is right, give --clock-max-jump %dh", old.Ceiling, floor, jump/time.Hour+24)
	}
	next := record{
		Cluster: loss.Random, Epoch: old.Epoch + 1, Base: old.Epoch + 1,
		Floor: floor, Ceiling: max(old.Ceiling, floor.Add(config.Horizon)),
	}
	return next.encode(), old.Floor, nil
}
