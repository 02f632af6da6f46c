package raft

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/tejime/tejime/internal/store/batch"
	"github.com/tejime/tejime/internal/store/codec"
	"github.com/tejime/tejime/internal/store/pebble"
)

// machine is a Store as Raft's state machine.
type machine Store

// Apply returns an entry's encoded results, or nil once the node has failed.
func (m *machine) Apply(entry *raft.Log) any {
	if m.halted {
		return nil
	}
	defer m.appliedChanged.fire()
	proposal, err := decodeProposal(entry.Data)
	var results []byte
	if err == nil {
		results, err = m.replica.Apply(entry.Index, proposal)
	}
	if err != nil {
		// To skip the entry would be to differ from the other nodes.
		m.halted = true
		(*Store)(m).fail(fmt.Errorf("applying entry %d of the Raft log: %w", entry.Index, err))
		return nil
	}
	return results
}

// Snapshot copies nothing. All it takes to cut the log is a durable replica.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if m.halted {
		return nil, raft.ErrRaftShutdown
	}
	return syncReplica{m.replica}, nil
}

// Restore has nothing left to do: the snapshot's sink has restored the replica.
func (m *machine) Restore(io.ReadCloser) error {
	m.appliedChanged.fire()
	return nil
}

type syncReplica struct{ replica *pebble.Replica }

func (s syncReplica) Persist(raft.SnapshotSink) error { return s.replica.Sync() }
func (syncReplica) Release()                          {}

func encodeProposal(p pebble.Proposal) []byte {
	encoded := p.Batch.Encode()
	e := make(codec.Encoder, 0, len(encoded)+64)
	e.Bytes(encoded) // first, since it begins with the format
	e.Text(p.Proposer)
	e.Uint(p.Sequence)
	return e
}

func decodeProposal(data []byte) (pebble.Proposal, error) {
	d := codec.NewDecoder(data)
	b, err := batch.Decode(d.View())
	if err != nil {
		return pebble.Proposal{}, err
	}
	p := pebble.Proposal{Batch: b, Proposer: d.Text(), Sequence: d.Uint()}
	return p, d.End()
}

// An answer is where a proposal stands in the log, and its encoded results.
type answer struct {
	index   uint64
	results []byte
}

func (a answer) encode() []byte {
	var e codec.Encoder
	e.Uint(a.index)
	e.Bytes(a.results)
	return e
}

func decodeAnswer(data []byte) (answer, error) {
	d := codec.NewDecoder(data)
	a := answer{index: d.Uint(), results: d.Bytes()}
	return a, d.End()
}
