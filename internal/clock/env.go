package clock

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
)

// storeTimeout leaves time for another try before the ceiling is reached.
const storeTimeout = 3 * time.Second

// env is the real world as the protocol sees it.
type env struct{ *Node }

func (e env) Read() bound.Reading        { return e.counter.Read() }
func (e env) Wall() instant.Instant      { return instant.Of(e.config.Wall()) }
func (e env) WakeAfter(d time.Duration)  { e.timer.Reset(d) }
func (e env) Alarm(fault protocol.Fault) { e.monitor.alarm(fault) }

func (env) Random() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:])
}

func (e env) Servers() []string {
	if e.network == nil {
		return nil
	}
	return e.network.servers
}

func (e env) Send(server string, nonce uint64) { e.network.request(server, nonce) }

func (e env) Publish(own, shared bound.Snapshot) {
	// The file goes first: a successor must find every line that was ever used.
	if e.file != nil {
		e.file.Store(shared)
	}
	e.page.Store(own)
	e.waiters.published()
}

func (e env) Load(done func(store.Register, error)) {
	e.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(e.ctx, storeTimeout)
		defer cancel()
		stored, err := e.config.Registers.Load(ctx, RegisterName)
		e.withHost(func(*protocol.Host) { done(stored, err) })
	})
}

func (e env) Swap(version uint64, value []byte, done func(error)) {
	e.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(e.ctx, storeTimeout)
		defer cancel()
		err := e.config.Registers.Swap(ctx, RegisterName, version, value)
		e.withHost(func(*protocol.Host) { done(err) })
	})
}
