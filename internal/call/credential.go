package call

import (
	"net/http"
	"net/url"

	"github.com/tejime/tejime/internal/txn"
)

// A Credential is headers that go with every call under a URL prefix.
type Credential struct {
	prefix  Prefix
	headers []txn.Pair
}

// NewCredential checks the prefix.
func NewCredential(prefix string, headers map[string]string) (Credential, error) {
	parsed, err := ParsePrefix(prefix)
	credential := Credential{prefix: parsed}
	for name, value := range headers {
		credential.headers = append(credential.headers, txn.Pair{Key: http.CanonicalHeaderKey(name), Value: value})
	}
	return credential, err
}

// credentialsFor returns the headers of the longest prefix that covers u.
func (c *Caller) credentialsFor(u *url.URL) (headers []txn.Pair) {
	longest := -1
	for _, credential := range c.config.Credentials {
		if len(credential.prefix.path) > longest && credential.prefix.Covers(u) {
			longest, headers = len(credential.prefix.path), credential.headers
		}
	}
	return headers
}
