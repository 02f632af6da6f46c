package protocol_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// eavesdropper is a machine that notes its requests in place of sending them.
type eavesdropper struct {
	*machine
	nonce uint64
}

func (e *eavesdropper) Servers() []string           { return []string{"server"} }
func (e *eavesdropper) Send(_ string, nonce uint64) { e.nonce = nonce }

// A reply that passes the signature check may still hold any numbers.
func FuzzReply(f *testing.F) {
	f.Add(uint64(1), int64(dawn), int64(dawn+1), int64(dawn+1e9))
	f.Add(uint64(1), int64(0), int64(1<<63-1), int64(1<<63-1))
	f.Add(uint64(1), int64(100), int64(0), int64(1e9))
	f.Fuzz(func(t *testing.T, epoch uint64, earliest, latest, ceiling int64) {
		e := &eavesdropper{machine: &machine{world: newWorld(1)}}
		h := protocol.NewHost(protocol.Config{Daemon: true}, e, e.shared)
		h.Tick()
		reply := protocol.Reply{
			Nonce: e.nonce, Epoch: epoch, Ceiling: instant.Instant(ceiling),
			Time: instant.Interval{Earliest: instant.Instant(earliest), Latest: instant.Instant(latest)},
		}
		h.Receive(reply)
		if now, err := e.own.Now(e.Read()); err == nil && (now.Earliest >= now.Latest || now.Earliest > reply.Time.Earliest || now.Latest < reply.Time.Latest) {
			t.Errorf("%+v became %d", reply, now)
		}
	})
}

// Whatever the record holds, a host does not issue a time below its ceiling.
func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"format":1,"epoch":1,"base":1,"floor":"2030-01-01T00:00:00Z","ceiling":"2030-01-01T00:00:01Z"}`))
	f.Add([]byte(`{"format":1,"epoch":18446744073709551615,"ceiling":"2027-01-01T00:00:00Z","lease_ns":1}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		var stored struct{ Ceiling instant.Instant }
		_ = json.Unmarshal(value, &stored) // if this fails, so must the host
		w := newWorld(1)
		w.stored = store.Register{Version: 1, Value: value}
		m := w.add(protocol.Config{Lone: true})
		w.run(3 * time.Second)
		if now, err := m.own.Now(m.Read()); err == nil && now.Earliest <= stored.Ceiling {
			t.Errorf("%s led to %v", value, now)
		}
	})
}
