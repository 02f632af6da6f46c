// Package batch turns the calls that change a store into values, and groups
// concurrent ones so that they share one durable write.
package batch

import (
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/codec"
)

// A Batch is changes that are applied together. They were all in flight at
// once, so any order among them is a valid one.
type Batch struct {
	Changes []Change
	// Full refuses the writes that would create a record. It travels with the
	// changes so that every replica refuses the same ones.
	Full bool
}

// A Change is one of [Write], [Purge], [Claim], [RaiseHorizon], [Swap], [Import]
// and [Barrier].
type Change interface {
	encode(e *codec.Encoder)
}

type (
	// Write is a call of [store.Records.Write].
	Write store.Write

	// Purge is a call of [store.Records.Purge].
	Purge struct {
		Fence  store.Fence
		Cutoff instant.Instant
		Limit  int
	}

	// Claim is a call of [store.Partitions.Claim].
	Claim struct {
		Fence store.Fence
		Owner string
	}

	// RaiseHorizon is a call of [store.Partitions.RaiseHorizon].
	RaiseHorizon struct {
		Fence   store.Fence
		Horizon instant.Instant
	}

	// Swap is a call of [store.Registers.Swap]. Version is the expected one.
	Swap NamedRegister

	// Import is one step of [store.Portable.Import].
	Import struct {
		Token      uint64 // tells this import from one that it replaces; never 0
		Step       ImportStep
		Partitions []store.Partition // none or all
		Registers  []NamedRegister
		Records    []store.Record
	}

	// Barrier changes nothing. It takes a place in the order of changes, which a
	// read can then wait for.
	Barrier struct{}
)

// A NamedRegister is a register and its name.
type NamedRegister struct {
	Name string
	store.Register
}

// An ImportStep says how far an import has come. Only ImportData has content.
type ImportStep uint8

// The steps, in order. The numbers are stored.
const (
	ImportBegin ImportStep = iota
	ImportData
	ImportEnd
)

// A Result is the outcome of one change.
type Result struct {
	Err       error           // nil, or the store's reason to refuse
	Purged    int             // for a Purge
	Partition store.Partition // for a Claim
}

// size estimates what a change adds to a batch.
func size(c Change) int {
	switch c := c.(type) {
	case Write:
		if c.SameDefinition {
			return recordSize(&c.Record) - len(c.Record.Definition)
		}
		return recordSize(&c.Record)
	case Purge:
		return changeOverhead * min(c.Limit, maxBatchBytes/changeOverhead)
	case Swap:
		return changeOverhead + len(c.Value)
	case Import:
		return maxBatchBytes
	default:
		return changeOverhead
	}
}

// changeOverhead stands for a change's keys and fixed fields.
const changeOverhead = 256

func recordSize(r *store.Record) int {
	return changeOverhead*(1+len(r.Labels)) + len(r.Definition) + len(r.State)
}
