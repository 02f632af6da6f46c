package relay

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tejime/tejime/internal/relay/sink"
)

func drawPolicy(t *rapid.T) retryPolicy {
	least := time.Duration(rapid.Int64Range(1, 5000).Draw(t, "min")) * time.Millisecond
	return retryPolicy{min: least, max: least * time.Duration(rapid.Int64Range(1, 100).Draw(t, "factor")), parkAfter: rapid.IntRange(1, 10).Draw(t, "parkAfter")}
}

// The outage may begin right after a success, and last for ever.
func TestNoOutageParksAnEvent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := drawPolicy(t)
		var past record
		silence := time.Duration(rapid.Int64Range(0, int64(time.Second)).Draw(t, "silence"))
		for _, fault := range rapid.SliceOf(rapid.SampledFrom([]sink.Fault{sink.Doubtful, sink.Unavailable})).Draw(t, "faults") {
			v := policy.judge(past, &sink.Error{Fault: fault}, silence)
			if v.strikes > 0 || v.park {
				t.Fatalf("after %s of silence the verdict is %+v", silence, v)
			}
			past, silence = v.record, silence+v.delay
		}
	})
}

func TestPoisonBacksOffAndIsParkedOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := drawPolicy(t)
		failure := &sink.Error{Fault: rapid.SampledFrom([]sink.Fault{sink.Doubtful, sink.Refused}).Draw(t, "fault")}
		want := policy.parkAfter
		if failure.Fault == sink.Doubtful {
			want++ // the first proves nothing
		}
		var v verdict
		for n := range want {
			if v.park {
				t.Fatalf("parked after %d attempts, want %d", n, want)
			}
			v = policy.judge(v.record, failure, 0)
			if least := min(policy.min<<n, policy.max); !v.store || v.delay < least || v.delay > least+least/4 {
				t.Fatalf("failure %d has the verdict %+v, want a delay of %s", n+1, v, least)
			}
		}
		if !v.park {
			t.Fatalf("not parked after %d attempts", want)
		}
	})
}

func TestUnavailableNeverParksAndRetryAfterIsHonoured(t *testing.T) {
	policy := retryPolicy{min: time.Second, max: time.Second, parkAfter: 1}
	failure := &sink.Error{Fault: sink.Unavailable, RetryAfter: time.Minute}
	if v := policy.judge(record{attempts: 1000}, failure, 0); v.park || v.delay != time.Minute || policy.outagePause(failure) != time.Minute {
		t.Errorf("the verdict is %+v", v)
	}
}
