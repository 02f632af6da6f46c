// Package access decides who may ask what of a node.
package access

// A Role is a level of trust. Each includes the ones before it.
type Role uint8

// The roles.
const (
	Anyone   Role = iota
	Reader        // looks
	Client        // also starts and decides transactions
	Operator      // also overrides them, and changes the cluster
)
