package idempotency

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/wire"
)

// HeaderReplayed is "true" on a response that comes from the record.
const HeaderReplayed = "Idempotent-Replayed"

// KeyOf returns a request's Idempotency-Key as it is stored, or "" if there is
// none. The IETF draft quotes the key and Stripe does not; both are the same key.
func KeyOf(r *http.Request) (string, error) {
	values := r.Header.Values(wire.HeaderIdempotencyKey)
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", errors.New("the request has more than one Idempotency-Key")
	}
	key, wellFormed := values[0], true
	if strings.HasPrefix(key, `"`) {
		key, wellFormed = unquote(key)
	}
	if !wellFormed {
		return "", errors.New(`a quoted Idempotency-Key ends at its closing quote, and escapes only \" and \\`)
	}
	if key == "" || len(key) > sqldialect.MaxNameBytes || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", fmt.Errorf("an Idempotency-Key is 1 to %d printable ASCII characters, such as a UUID", sqldialect.MaxNameBytes)
	}
	return key, nil
}

// unquote reads a String of RFC 8941.
func unquote(text string) (string, bool) {
	var key []byte
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return string(key), i == len(text)-1
		case '\\':
			if i++; i == len(text) || text[i] != '"' && text[i] != '\\' {
				return "", false
			}
		}
		key = append(key, text[i])
	}
	return "", false
}
