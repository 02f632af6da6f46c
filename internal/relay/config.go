package relay

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// The defaults of Config.
const (
	DefaultEventSource  = "/tejime/outbox"
	DefaultConcurrency  = 64
	DefaultSendTimeout  = 10 * time.Second
	DefaultRetryInitial = 500 * time.Millisecond
	DefaultRetryMax     = 30 * time.Second
	DefaultParkAfter    = 10
	DefaultPoll         = 40 * time.Millisecond
	DefaultLease        = 3 * time.Second
)

const (
	maxConcurrency = 1024
	minLease       = 100 * time.Millisecond
)

// Config says what a relay moves where. Only Source and Sink are required.
type Config struct {
	// Source is the URL of the database that holds the outbox.
	Source string
	// Sink is the URL that events go to.
	Sink      string
	SinkToken string
	SinkTLS   TLSFiles
	// Coordinator, if set, is a tejime:// URL that takes the topics which start
	// transactions. Sink takes the rest.
	Coordinator      string
	CoordinatorToken string
	CoordinatorTLS   TLSFiles
	// SigningKey signs webhooks.
	SigningKey string
	// EventSource is the CloudEvents source of every event.
	EventSource string

	// Concurrency bounds the sends in flight to one sink.
	Concurrency int
	SendTimeout time.Duration
	// A failed event waits RetryInitial, doubling up to RetryMax.
	RetryInitial, RetryMax time.Duration
	// ParkAfter is how many failures of its own making park an event.
	ParkAfter int
	// Poll is how often an idle relay looks for events.
	Poll time.Duration
	// Lease is how long after the active relay falls silent another takes over.
	Lease time.Duration

	Logger *slog.Logger
	// Registerer gets the relay's metrics for as long as it runs.
	Registerer prometheus.Registerer
}

func (c Config) withDefaults() Config {
	c.EventSource = cmp.Or(c.EventSource, DefaultEventSource)
	c.Concurrency = cmp.Or(c.Concurrency, DefaultConcurrency)
	c.SendTimeout = cmp.Or(c.SendTimeout, DefaultSendTimeout)
	c.RetryInitial = cmp.Or(c.RetryInitial, DefaultRetryInitial)
	c.RetryMax = cmp.Or(c.RetryMax, max(DefaultRetryMax, c.RetryInitial))
	c.ParkAfter = cmp.Or(c.ParkAfter, DefaultParkAfter)
	c.Poll = cmp.Or(c.Poll, DefaultPoll)
	c.Lease = cmp.Or(c.Lease, DefaultLease)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Registerer == nil {
		c.Registerer = prometheus.NewRegistry()
	}
	return c
}

// Check refuses settings that are out of range, among them a zero, which [Run]
// would take for the default.
func (c Config) Check() error {
	switch {
	case c.Source == "" || c.Sink == "":
		return errors.New("a relay needs a source and a sink")
	case c.Coordinator == "" && (c.CoordinatorToken != "" || c.CoordinatorTLS != TLSFiles{}):
		return errors.New("the coordinator has credentials but no URL; for a tejime:// sink, give them as the sink's")
	case c.Coordinator != "" && !strings.HasPrefix(c.Coordinator, "tejime"):
		return errors.New("the coordinator's URL must begin with tejime:// or tejime+https://")
	case c.Concurrency < 1 || c.Concurrency > maxConcurrency:
		return fmt.Errorf("concurrency is %d; it must be from 1 to %d", c.Concurrency, maxConcurrency)
	case c.ParkAfter < 1:
		return fmt.Errorf("park-after is %d; it must be at least 1", c.ParkAfter)
	case min(c.SendTimeout, c.RetryInitial, c.Poll) < time.Millisecond:
		return errors.New("send-timeout, retry-initial and poll must each be at least 1ms")
	case c.RetryMax < c.RetryInitial:
		return fmt.Errorf("retry-max (%s) must not be below retry-initial (%s)", c.RetryMax, c.RetryInitial)
	case c.Lease < minLease:
		return fmt.Errorf("lease is %s; it must be at least %s", c.Lease, minLease)
	}
	return nil
}
