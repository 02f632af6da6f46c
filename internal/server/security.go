package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/access"
	"github.com/tejime/tejime/internal/call"
	"github.com/tejime/tejime/internal/peer"
	"github.com/tejime/tejime/internal/signature"
)

// checkExposure refuses to let a node that others can reach run unguarded.
// address is what Listen resolved to.
func (c *Config) checkExposure(address netip.Addr) error {
	var missing []string
	need := func(lacking bool, what string) {
		if lacking {
			missing = append(missing, what)
		}
	}
	exposed, shared := !address.IsLoopback(), c.Store != storeEmbedded
	proxied := len(c.AllowHosts) > 0
	need((exposed || proxied) && len(c.Tokens) == 0,
		`tokens for its users:          export TEJIME_TOKENS="admin:operator:$(tejime secret)"`)
	need(exposed && c.SigningKey == "",
		`a key to sign its calls:       export TEJIME_SIGNING_KEY="$(tejime secret)"`)
	need((exposed || proxied || len(c.Tokens) > 0) && shared && c.ClusterSecret == "",
		`a secret, the same on all:     export TEJIME_CLUSTER_SECRET="$(tejime secret)"`)
	need(exposed && len(c.AllowParticipants) == 0,
		`the hosts that it may call:    --allow-participant stock --allow-participant 10.0.0.0/8`)
	need(shared && address.IsUnspecified() && c.Advertise == "",
		`its address, for other nodes:  --advertise HOST:PORT`)
	if missing == nil {
		return nil
	}
	why := "is not on loopback"
	switch {
	case exposed:
	case proxied:
		why = "is reached under other names"
	default:
		why = "asks its users for tokens"
	}
	return &SettingError{"listen", fmt.Errorf("a node at %s %s, so it needs\n  %s\nKeep the secrets that you make. All of this can also go in a --config file",
		c.Listen, why, strings.Join(missing, "\n  "))}
}

// A portSecurity is the TLS of the node's port, from both sides. Without a
// certificate, all of it is nil.
type portSecurity struct {
	server, peers *tls.Config
	names         []string // on the certificate
}

func (c *Config) portSecurity() (portSecurity, error) {
	if c.TLS == (TLSFiles{}) {
		return portSecurity{}, nil
	}
	pair, err := access.LoadKeyPair(c.TLS.Cert, c.TLS.Key, c.Logger)
	if err != nil {
		return portSecurity{}, &SettingError{"tls-cert", err}
	}
	s := portSecurity{
		server: &tls.Config{GetCertificate: pair.ForServer, NextProtos: []string{"http/1.1"}},
		peers:  &tls.Config{GetClientCertificate: pair.ForClient, MinVersion: tls.VersionTLS13},
		names:  pair.Current().Leaf.DNSNames,
	}
	if c.TLS.CA != "" {
		s.peers.RootCAs = x509.NewCertPool()
		if err := access.AddAuthorities(s.peers.RootCAs, c.TLS.CA); err != nil {
			return s, &SettingError{"tls-ca", err}
		}
	}
	if c.TLS.ClientCA != "" {
		s.server.ClientAuth, s.server.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if s.peers.RootCAs != nil {
			s.server.ClientCAs = s.peers.RootCAs.Clone() // the other nodes are clients too
		}
		if err := access.AddAuthorities(s.server.ClientCAs, c.TLS.ClientCA); err != nil {
			return s, &SettingError{"tls-client-ca", err}
		}
	}
	return s, nil
}

func (c *Config) participantTLS() (*tls.Config, error) {
	config, files := new(tls.Config), c.ParticipantTLS
	if files.CA != "" {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool() // a bare container has none
		}
		if err := access.AddAuthorities(config.RootCAs, files.CA); err != nil {
			return nil, &SettingError{"participant-ca", err}
		}
	}
	if files.Cert != "" || files.Key != "" {
		pair, err := access.LoadKeyPair(files.Cert, files.Key, c.Logger)
		if err != nil {
			return nil, &SettingError{"participant-cert", err}
		}
		config.GetClientCertificate = pair.ForClient
	}
	return config, nil
}

// hosts returns the names that the node answers to.
func (c *Config) hosts(exposed bool, certified []string) access.Hosts {
	hosts := access.Hosts{Names: slices.Concat(c.AllowHosts, certified), AnyAddress: exposed}
	for _, address := range []string{c.Listen, c.Advertise} {
		if host, _, _ := net.SplitHostPort(address); host != "" {
			hosts.Names = append(hosts.Names, host)
		}
	}
	if name, err := os.Hostname(); err == nil && exposed {
		hosts.Names = append(hosts.Names, name)
	}
	return hosts
}

// openPort takes the node's port, once it is safe to, and readies the way to its peers.
func (n *Node) openPort() error {
	address, err := net.ResolveTCPAddr("tcp", n.config.Listen)
	if err != nil {
		return &SettingError{"listen", fmt.Errorf("%w; write it like 127.0.0.1:7480", err)}
	}
	host := netip.IPv6Unspecified()
	if address.IP != nil {
		host = address.AddrPort().Addr().Unmap()
	}
	if err := n.config.checkExposure(host); err != nil {
		return err
	}
	security, err := n.config.portSecurity()
	if err != nil {
		return err
	}
	if !host.IsLoopback() && security.server == nil {
		n.config.Logger.Warn("tokens and transactions cross the network in the clear; set --tls-cert, unless the network encrypts them")
	}
	if n.front, err = listen(address, &n.config, security.server, n.config.hosts(!host.IsLoopback(), security.names)); err != nil {
		return err
	}
	n.onClose(n.front.close)
	n.reach = &access.Reach{Allowed: n.config.AllowParticipants, Own: ownAddresses(n.front.bound())}

	n.dialPeer = peer.Dialer{Secret: n.config.ClusterSecret, TLS: security.peers}.Dial
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return n.dialPeer(ctx, address) },
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
	n.peers = peer.NewClient(transport)
	n.onClose(transport.CloseIdleConnections)
	return nil
}

// ownAddresses lists where a listener can be reached.
func ownAddresses(bound netip.AddrPort) []netip.AddrPort {
	own := []netip.AddrPort{bound}
	if !bound.Addr().IsUnspecified() {
		return own
	}
	interfaces, _ := net.InterfaceAddrs() // the API also knows its own calls by their headers
	for _, address := range interfaces {
		if network, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, netip.AddrPortFrom(network.Addr(), bound.Port()))
		}
	}
	return own
}

// signingKey returns nil if the node has none.
func (c *Config) signingKey() (*signature.Key, error) {
	if c.SigningKey == "" {
		return nil, nil
	}
	key, err := signature.NewKey(c.SigningKey)
	if err != nil {
		return nil, &SettingError{"signing-key", err}
	}
	return &key, nil
}

func (n *Node) newCaller() (*call.Caller, error) {
	key, err := n.config.signingKey()
	if err != nil {
		return nil, err
	}
	security, err := n.config.participantTLS()
	if err != nil {
		return nil, err
	}
	caller := call.New(call.Config{
		Key: key, Credentials: n.config.Credentials, CallsPerHost: n.config.Limits.CallsPerHost,
		Dial: access.NewDialer(n.reach).DialContext, TLS: security,
	})
	n.onClose(caller.Close)
	return caller, nil
}
