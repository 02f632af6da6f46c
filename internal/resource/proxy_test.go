package resource_test

import (
	"bytes"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A proxy carries one link, and can stop it at an exact step of the protocol.
type proxy struct {
	url    string // the target's, with the proxy's address
	target string

	mu    sync.Mutex
	traps []*trap
}

// A trap springs on the first request that has its text.
type trap struct {
	text    string
	reply   bool   // it lets the request through, and holds the reply
	replace string // instead of holding anything, it puts this for the text
	sprung  chan struct{}
	pass    chan bool // whether what it holds goes on, or the connection is cut
}

func newProxy(t testing.TB, targetURL string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	u, err := url.Parse(targetURL)
	must(t, err)
	p := &proxy{target: u.Host}
	u.Host = listener.Addr().String()
	p.url = u.String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.carry(client, t.Context().Done())
		}
	}()
	return p
}

func (p *proxy) set(tr trap) *trap {
	tr.sprung, tr.pass = make(chan struct{}), make(chan bool, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, &tr)
	return &tr
}

func (p *proxy) take(request []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, tr := range p.traps {
		if bytes.Contains(request, []byte(tr.text)) {
			p.traps = slices.Delete(p.traps, i, i+1)
			return tr
		}
	}
	return nil
}

func (p *proxy) carry(client net.Conn, ended <-chan struct{}) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	var awaitsReply atomic.Pointer[trap]
	go pump(server, client, func([]byte) bool { return awaitsReply.Swap(nil).hold(ended) })
	pump(client, server, func(request []byte) bool {
		switch tr := p.take(request); {
		case tr == nil:
		case tr.reply:
			awaitsReply.Store(tr)
		case tr.replace != "":
			copy(request, bytes.Replace(request, []byte(tr.text), []byte(tr.replace), 1))
			close(tr.sprung)
		default:
			return tr.hold(ended)
		}
		return true
	})
}

func pump(from, to net.Conn, passes func([]byte) bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (tr *trap) hold(ended <-chan struct{}) bool {
	if tr == nil {
		return true
	}
	close(tr.sprung)
	select {
	case pass := <-tr.pass:
		return pass
	case <-ended:
		return false
	}
}

func (tr *trap) await(t testing.TB) {
	t.Helper()
	select {
	case <-tr.sprung:
	case <-time.After(patience):
		t.Fatalf("nobody sent %q", tr.text)
	}
}
