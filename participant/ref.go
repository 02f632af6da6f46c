package participant

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/wire"
)

// A Ref names one branch of one run of a transaction. The id alone does not:
// it can be used again after the coordinator's retention, or in another cluster.
type Ref struct {
	Cluster     string
	Transaction string
	BeganAt     time.Time
	Branch      string
}

// String returns the Ref as ASCII text that [ParseRef] reads. Keep it with a
// reservation, or use it as the idempotency key of a call to a third party.
func (r Ref) String() string {
	return wire.Escape(r.Cluster) + "/" + wire.Escape(r.Transaction) + "/" + instant.Of(r.BeganAt).String() + "/" + wire.Escape(r.Branch)
}

// ParseRef reads the result of [Ref.String].
func ParseRef(text string) (Ref, error) {
	parts := strings.SplitN(text, "/", 5)
	if len(parts) != 4 {
		return Ref{}, fmt.Errorf("%.60q is not of the form CLUSTER/TRANSACTION/BEGAN/BRANCH", text)
	}
	cluster, err := url.PathUnescape(parts[0])
	if err != nil {
		return Ref{}, fmt.Errorf("the cluster: %w", err)
	}
	return decodeRef(cluster, parts[1], parts[2], parts[3])
}

// decodeRef takes the parts as they stand in a call's headers.
func decodeRef(cluster, transaction, began, branch string) (Ref, error) {
	ref := Ref{Cluster: cluster}
	at, err := instant.Parse(began)
	if err != nil {
		return Ref{}, fmt.Errorf("%s: %w", wire.HeaderBegan, err)
	}
	ref.BeganAt = at.Time()
	if ref.Transaction, err = url.PathUnescape(transaction); err != nil {
		return Ref{}, fmt.Errorf("%s: %w", wire.HeaderTransaction, err)
	}
	if ref.Branch, err = url.PathUnescape(branch); err != nil {
		return Ref{}, fmt.Errorf("%s: %w", wire.HeaderBranch, err)
	}
	return ref, ref.check()
}

// check keeps out what some database would cut short or alter, and so confuse
// with another branch.
func (r Ref) check() error {
	if !instant.Of(r.BeganAt).Time().Equal(r.BeganAt) || instant.Of(r.BeganAt) <= 0 {
		return fmt.Errorf("%s must be the time at which the transaction began", wire.HeaderBegan)
	}
	return errors.Join(
		checkName(wire.HeaderCluster, r.Cluster),
		checkName(wire.HeaderTransaction, r.Transaction),
		checkName(wire.HeaderBranch, r.Branch),
	)
}

func checkName(header, name string) error {
	if name == "" || len(name) > wire.MaxNameBytes || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%s must be 1 to %d bytes of UTF-8 text", header, wire.MaxNameBytes)
	}
	return nil
}
