// Package renew keeps an HTTP client from staying on a connection that is dead,
// or that leads to where a name used to point.
package renew

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// Limits say when a connection is given up.
type Limits struct {
	// MaxAge is how long a connection takes new requests.
	MaxAge time.Duration
	// PingAfter is how long an HTTP/2 peer may be silent before it is pinged,
	// and PingTimeout how long it then has to answer.
	PingAfter, PingTimeout time.Duration
}

// Defaults returns the limits of all of Tejime's clients.
func Defaults() Limits {
	return Limits{MaxAge: time.Minute, PingAfter: 5 * time.Second, PingTimeout: 5 * time.Second}
}

// A Transport is an http.RoundTripper that holds its connections to [Limits].
// An http.Transport has no greatest age, so this one replaces it whole.
type Transport struct {
	template *http.Transport
	maxAge   time.Duration

	mu      sync.Mutex
	current *http.Transport
	since   time.Time
}

// New takes over template. It needs an IdleConnTimeout, which closes the old
// connections that were busy when they were replaced.
func New(template *http.Transport, limits Limits) *Transport {
	template.ForceAttemptHTTP2 = true // a clone would otherwise offer HTTP/2 and not speak it
	template.HTTP2 = &http.HTTP2Config{SendPingTimeout: limits.PingAfter, PingTimeout: limits.PingTimeout}
	return &Transport{template: template, maxAge: limits.MaxAge, current: clone(template), since: time.Now()}
}

// clone also copies the list of protocols, to which each transport appends.
func clone(template *http.Transport) *http.Transport {
	transport := template.Clone()
	if config := transport.TLSClientConfig; config != nil {
		config.NextProtos = slices.Clone(config.NextProtos)
	}
	return transport
}

// RoundTrip implements http.RoundTripper. A request in flight outlives its connection's age.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.young().RoundTrip(request)
}

// CloseIdleConnections closes those that are not in use.
func (t *Transport) CloseIdleConnections() { t.young().CloseIdleConnections() }

func (t *Transport) young() *http.Transport {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.since) >= t.maxAge {
		go t.current.CloseIdleConnections() // closing TLS writes to the peer, and so may wait
		t.current, t.since = clone(t.template), time.Now()
	}
	return t.current
}
