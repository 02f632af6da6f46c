package relay

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"

	"github.com/tejime/tejime/internal/access"
)

// TLSFiles are the PEM files for reaching a sink. Each may be left out.
type TLSFiles struct {
	// CA holds the authorities to trust, in place of the system's.
	CA string
	// Cert and Key are shown to a sink that asks. They may be renewed meanwhile.
	Cert, Key string
}

// Load reads the files. It returns nil if there are none.
func (f TLSFiles) Load(logger *slog.Logger) (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	config := new(tls.Config)
	if f.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if err := access.AddAuthorities(config.RootCAs, f.CA); err != nil {
			return nil, err
		}
	}
	if f.Cert != "" || f.Key != "" {
		pair, err := access.LoadKeyPair(f.Cert, f.Key, logger)
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = pair.ForClient
	}
	return config, nil
}
