package relay

import (
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// A health follows whether the database or a sink works. An outage costs two
// log lines, however long it lasts and however many calls fail.
type health struct {
	name string
	log  *slog.Logger
	up   prometheus.Gauge
	down atomic.Bool
}

func newHealth(name string, log *slog.Logger, gauges *prometheus.GaugeVec) *health {
	h := &health{name: name, log: log, up: gauges.WithLabelValues(name)}
	h.up.Set(1)
	return h
}

func (h *health) failed(err error) {
	if h.down.CompareAndSwap(false, true) {
		h.up.Set(0)
		h.log.Warn("the "+h.name+" is failing; events wait in the outbox", "error", err)
	}
}

func (h *health) worked() {
	if h.down.Load() && h.down.CompareAndSwap(true, false) {
		h.up.Set(1)
		h.log.Info("the " + h.name + " works again")
	}
}
