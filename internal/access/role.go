// Package access decides who may ask what of a node, and whom a node may call.
package access

import (
	"errors"
	"slices"
)

// A Role is a level of trust. Each includes the ones before it.
type Role uint8

// The roles.
const (
	Anyone      Role = iota
	Participant      // asks the time, and speaks for its own branches
	Reader           // looks
	Client           // also starts and decides transactions
	Operator         // also overrides them, and changes the cluster
)

func roleNames() []string { return []string{"anyone", "participant", "reader", "client", "operator"} }

func (r Role) String() string { return roleNames()[r] }

// ParseRole reads the role of a token. Its error leaves the text out, which may
// be a secret in the wrong place.
func ParseRole(name string) (Role, error) {
	if i := slices.Index(roleNames(), name); i > 0 {
		return Role(i), nil
	}
	return Anyone, errors.New("a role is reader, client, operator or participant")
}
