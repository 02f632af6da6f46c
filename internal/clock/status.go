package clock

import (
	"cmp"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/counter"
	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/clock/shm"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/wire"
)

// Status describes the clock on this host, for an operator.
func (n *Node) Status() wire.ClockStatus {
	status := n.state()
	n.monitor.describe(&status)
	return status
}

// state is the part of the status that is cheap to find.
func (n *Node) state() wire.ClockStatus {
	now, err := n.Now()
	status := statusOf(now, err, n.config.Wall())
	var s bound.Snapshot
	if n.page.Load(&s) == nil {
		status.Epoch = s.Epoch
	}
	n.withHost(func(h *protocol.Host) {
		status.Role = string(h.Role())
		if h.Role() == protocol.RoleFollower {
			server, roundTrip := h.Source()
			status.Primary, status.RoundTripSeconds = server, roundTrip.Seconds()
		} else if n.config.Conn != nil {
			status.Primary = cmp.Or(n.config.Address, n.config.Conn.LocalAddr().String())
		}
	})
	return status
}

// Inspect describes this host and its shared file from outside the process that
// publishes to it. It takes a moment, to measure the counter's rate.
func Inspect(path string) (wire.ClockStatus, error) {
	hardware, err := counter.Open()
	if err != nil {
		return wire.ClockStatus{}, err
	}
	before := compare(hardware, time.Now)
	time.Sleep(200 * time.Millisecond)
	rate := tester{ppm: compare(hardware, time.Now).ppm(before), measured: true}

	var s bound.Snapshot
	var now instant.Interval
	file, err := shm.Open(path)
	if err == nil {
		err = file.Load(&s)
	}
	if err == nil {
		now, err = s.Now(hardware.Read())
	}
	status := statusOf(now, err, time.Now())
	status.Epoch, status.Checks = s.Epoch, hardwareChecks(hardware, &rate)
	return status, nil
}

func statusOf(now instant.Interval, err error, wall time.Time) wire.ClockStatus {
	if err != nil {
		return wire.ClockStatus{Problem: err.Error()}
	}
	return wire.ClockStatus{
		Available: true, Earliest: now.Earliest, Latest: now.Latest,
		EpsilonSeconds:    bound.Epsilon(now).Seconds(),
		WallOffsetSeconds: bound.Midpoint(now).Sub(instant.Of(wall)).Seconds(),
	}
}

func hardwareChecks(hardware source, rate *tester) []wire.ClockCheck {
	var checks []wire.ClockCheck
	for _, check := range hardware.Checks() {
		checks = append(checks, wire.ClockCheck(check))
	}
	return append(checks, rate.check())
}
