package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/httpapi"
	"github.com/tejime/tejime/internal/wire"
)

// A front is the node's port. It serves peers from the start, since a Raft
// store needs them to get going, and clients once it is opened.
type front struct {
	tcp    net.Listener
	udp    *net.UDPConn
	server *http.Server
	peers  *http.ServeMux // under /internal/

	opened     chan struct{}
	api        http.Handler
	endWaiting context.CancelFunc
}

func listen(address string, logger *slog.Logger) (*front, error) {
	tcp, udp, err := bind(address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w; stop what uses that port, or choose another with --listen", address, err)
	}
	f := &front{tcp: tcp, udp: udp, peers: http.NewServeMux(), opened: make(chan struct{})}
	var requests context.Context
	requests, f.endWaiting = context.WithCancel(context.Background())
	f.server = &http.Server{
		Handler:           f,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
	return f, nil
}

// bind takes one port number for both TCP and UDP.
func bind(address string) (net.Listener, *net.UDPConn, error) {
	for attempt := 1; ; attempt++ {
		tcp, err := net.Listen("tcp", address)
		if err != nil {
			return nil, nil, err
		}
		bound := tcp.Addr().(*net.TCPAddr)
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: bound.IP, Port: bound.Port, Zone: bound.Zone})
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		if anyPort := strings.HasSuffix(address, ":0"); !anyPort || attempt == 10 {
			return nil, nil, err
		}
	}
}

func (f *front) address() string { return f.tcp.Addr().String() }

func (f *front) serve(fail func(error)) {
	go func() {
		if err := f.server.Serve(f.tcp); !errors.Is(err, http.ErrServerClosed) {
			fail(err)
		}
	}()
}

func (f *front) open(api http.Handler) {
	f.api = api
	close(f.opened)
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/internal/") {
		f.peers.ServeHTTP(w, r)
		return
	}
	select {
	case <-f.opened:
	default:
		select {
		case <-f.opened:
		case <-time.After(500 * time.Millisecond):
			f.serveEarly(w, r)
			return
		}
	}
	f.api.ServeHTTP(w, r)
}

func (f *front) serveEarly(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"status":"alive"}`)
		return
	}
	httpapi.Refuse(w, wire.CodeUnavailable, "the node is waiting for its store; its log says why")
}

// drain takes no more requests, and lets those under way end by themselves for
// a moment before it cuts their waits short.
func (f *front) drain(ctx context.Context) {
	defer time.AfterFunc(500*time.Millisecond, f.endWaiting).Stop()
	_ = f.server.Shutdown(ctx) // close deals with what is left
}

func (f *front) close() {
	f.endWaiting()
	f.server.Close()
	f.tcp.Close()
	f.udp.Close()
}
