package bench

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A histogram keeps latencies to within 1%, in memory that does not grow.
type histogram struct {
	counts [2400]int // bucket i ends at 1.01^i microseconds
	total  int
}

const bucketGrowth = 1.01

func (h *histogram) add(d time.Duration) {
	bucket := math.Ceil(math.Log(max(1, d.Seconds()*1e6)) / math.Log(bucketGrowth))
	h.counts[min(int(bucket), len(h.counts)-1)]++
	h.total++
}

// at returns a quantile in milliseconds.
func (h *histogram) at(quantile float64) float64 {
	rank := int(math.Ceil(quantile * float64(h.total)))
	for bucket, count := range h.counts {
		if rank -= count; count > 0 && rank <= 0 {
			return math.Round(math.Pow(bucketGrowth, float64(bucket))) / 1000
		}
	}
	return 0
}

type usage struct{ cpuSeconds, residentBytes float64 }

// usage asks the target what it has used. One that does not say has used nothing.
func (t Target) usage(ctx context.Context) (u usage) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, metrics, _ := t.do(ctx, http.MethodGet, "/metrics", nil)
	for line := range strings.Lines(string(metrics)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name {
		case "process_cpu_seconds_total":
			u.cpuSeconds, _ = strconv.ParseFloat(value, 64)
		case "process_resident_memory_bytes":
			u.residentBytes, _ = strconv.ParseFloat(value, 64)
		}
	}
	return u
}

// Ready waits until the target is ready, or says why it is not.
func (t Target) Ready(ctx context.Context) error {
	for {
		status, body, err := t.do(ctx, http.MethodGet, "/readyz", nil)
		if err == nil && status != http.StatusOK {
			err = notReadyError(body)
		}
		if sleep(ctx, 20*time.Millisecond); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

type notReadyError string

func (e notReadyError) Error() string { return "it is not ready: " + strings.TrimSpace(string(e)) }
