package wire

import "github.com/tejime/tejime/internal/instant"

// ClockStatus is the reply of GET /v1/time/status: one host's view of the clock.
type ClockStatus struct {
	Available bool `json:"available"`
	// Problem says why time is not available.
	Problem  string          `json:"problem,omitempty"`
	Earliest instant.Instant `json:"earliest,omitzero"`
	Latest   instant.Instant `json:"latest,omitzero"`
	// EpsilonSeconds is half the interval's width.
	EpsilonSeconds float64 `json:"epsilon_seconds"`
	Epoch          uint64  `json:"epoch"`
	// Role is primary, follower, warm_takeover or cold_takeover.
	Role string `json:"role,omitempty"`
	// Primary is the address that a follower samples, or else the node's own.
	Primary          string  `json:"primary,omitempty"`
	RoundTripSeconds float64 `json:"round_trip_seconds"`
	// WallOffsetSeconds is cluster time minus this host's wall clock.
	WallOffsetSeconds float64 `json:"wall_offset_seconds"`
	// Violations counts the SLA tester's findings since the start, by kind.
	Violations map[string]uint64 `json:"violations,omitempty"`
	Checks     []ClockCheck      `json:"checks"`
	// Recent has one sample a second for the last two minutes, oldest first.
	Recent []ClockSample `json:"recent,omitempty"`
}

// A ClockCheck is one finding about a host's fitness to keep time.
type ClockCheck struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// A ClockSample is the clock's state at one moment of the host's wall clock.
type ClockSample struct {
	At             instant.Instant `json:"at"`
	Available      bool            `json:"available"`
	EpsilonSeconds float64         `json:"epsilon_seconds"`
}
