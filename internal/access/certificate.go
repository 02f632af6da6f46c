package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tejime/tejime/internal/textfile"
)

// reloadAfter is how soon a renewed certificate is noticed.
const reloadAfter = 10 * time.Second

// A KeyPair is a certificate and its key, in files that may be renewed while the
// node runs.
type KeyPair struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

// LoadKeyPair reads two PEM files.
func LoadKeyPair(certFile, keyFile string, logger *slog.Logger) (*KeyPair, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a certificate and its key go together; give both")
	}
	pair := &KeyPair{certFile: certFile, keyFile: keyFile, logger: logger}
	return pair, pair.read()
}

func (p *KeyPair) read() error {
	p.readAt = time.Now()
	chain, err := textfile.Read(p.certFile)
	if err != nil {
		return err
	}
	key, err := textfile.Read(p.keyFile)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key, in PEM form: %w", p.certFile, p.keyFile, err)
	}
	p.current = &certificate
	return nil
}

// Current returns the latest certificate that could be read.
func (p *KeyPair) Current() *tls.Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) >= reloadAfter {
		if err := p.read(); err != nil {
			p.logger.Warn("could not reload a certificate; the last one stays in use", "error", err)
		}
	}
	return p.current
}

// ForServer suits tls.Config.GetCertificate.
func (p *KeyPair) ForServer(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.Current(), nil }

// ForClient suits tls.Config.GetClientCertificate.
func (p *KeyPair) ForClient(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return p.Current(), nil
}

// AddAuthorities adds the certificates of a PEM file to pool.
func AddAuthorities(pool *x509.CertPool, file string) error {
	text, err := textfile.Read(file)
	if err == nil && !pool.AppendCertsFromPEM(text) {
		return fmt.Errorf("%s holds no certificate in PEM form", file)
	}
	return err
}
