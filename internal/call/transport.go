package call

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/call/plain"
	"github.com/tejime/tejime/internal/wire"
)

const (
	maxIdle        = 4096
	maxHeaderBytes = 64 << 10
	// idleTimeout is below the five seconds of common servers: a connection that
	// closes just as it is reused makes a call's outcome unknown.
	idleTimeout = 4 * time.Second
)

// transports send each request the cheapest way that can take it.
type transports struct {
	plain   *plain.Transport
	general *http.Transport
}

func newTransports(config Config) transports {
	dial, perHost := config.Dial, cmp.Or(config.CallsPerHost, http.DefaultMaxIdleConnsPerHost)
	if dial == nil {
		dial = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	}
	return transports{
		plain: &plain.Transport{Dial: dial, MaxHeaderBytes: maxHeaderBytes, MaxIdle: maxIdle, MaxIdlePerHost: perHost, IdleTimeout: idleTimeout},
		general: &http.Transport{
			DialContext:            dial,
			TLSClientConfig:        config.TLS,
			TLSHandshakeTimeout:    10 * time.Second,
			ForceAttemptHTTP2:      true,
			DisableCompression:     true,
			MaxIdleConns:           maxIdle,
			MaxIdleConnsPerHost:    perHost,
			MaxResponseHeaderBytes: maxHeaderBytes,
			IdleConnTimeout:        idleTimeout,
		},
	}
}

func (t transports) RoundTrip(request *http.Request) (*http.Response, error) {
	if plain.Takes(request) {
		return t.plain.RoundTrip(request)
	}
	return t.general.RoundTrip(request)
}

func (t transports) closeIdle() {
	t.plain.CloseIdleConnections()
	t.general.CloseIdleConnections()
}

// setBodyOnce keeps an http.Transport from resending the request by itself. It does
// that to a GET or a request with an idempotency key, unless there is a body
// that it cannot rewind.
func setBodyOnce(request *http.Request, body []byte) {
	if len(body) > 0 || request.Method == http.MethodGet {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return
	}
	// An empty body of that kind would go out chunked. The transport knows the
	// keys by their canonical spelling only, and receivers by any.
	for _, name := range [...]string{wire.HeaderIdempotencyKey, "X-Idempotency-Key"} {
		if values, ok := request.Header[name]; ok {
			delete(request.Header, name)
			request.Header[strings.ToLower(name)] = values
		}
	}
}
