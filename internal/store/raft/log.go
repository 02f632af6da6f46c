package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/codec"
	"github.com/tejime/tejime/internal/store/disk"
)

// The log's keys:
//
//	e index -> term, type, data   an entry; the index is 8 bytes, big-endian
//	v name  -> value              Raft's term and vote, and this package's values
const (
	logFormat  = 1
	spaceEntry = 'e'
	spaceValue = 'v'
)

// A logStore is Raft's log and stable store. Every write is synced.
type logStore struct {
	folder *disk.Folder

	// Raft's heartbeat handler may still be running after a shutdown.
	mu     sync.RWMutex
	closed bool
}

func openLog(dir string, opts disk.Options) (*logStore, error) {
	folder, err := disk.Open(dir, disk.Layout{Kind: "a Raft log", Format: logFormat, Tune: func(opts *pebble.Options) {
		// Entries are seldom read and soon deleted.
		opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
		opts.Levels[0].BlockSize = 64 << 10
	}}, opts)
	if err != nil {
		return nil, err
	}
	return &logStore{folder: folder}, nil
}

func (l *logStore) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.folder.Close()
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{spaceEntry}, index) }
func valueKey(name []byte) []byte  { return append([]byte{spaceValue}, name...) }

// write commits what fill adds to a batch. After close it drops the write: Raft
// would panic on an error, and has no connection left to answer on.
func (l *logStore) write(fill func(*pebble.Batch) error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return nil
	}
	b := l.folder.DB.NewBatch()
	defer b.Close()
	if err := fill(b); err != nil {
		return err
	}
	return b.Commit(pebble.Sync)
}

// read returns nil if there is no such key.
func (l *logStore) read(key []byte) ([]byte, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return nil, store.ErrClosed
	}
	value, closer, err := l.folder.DB.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

func (l *logStore) edge(seek func(*pebble.Iterator) bool) (index uint64, err error) {
	iter, err := l.folder.DB.NewIter(&pebble.IterOptions{LowerBound: entryKey(0), UpperBound: entryKey(math.MaxUint64)})
	if err != nil {
		return 0, err
	}
	if seek(iter) {
		index = binary.BigEndian.Uint64(iter.Key()[1:])
	}
	return index, iter.Close()
}

func (l *logStore) FirstIndex() (uint64, error) { return l.edge((*pebble.Iterator).First) }
func (l *logStore) LastIndex() (uint64, error)  { return l.edge((*pebble.Iterator).Last) }

func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	value, err := l.read(entryKey(index))
	if err != nil {
		return err
	}
	if value == nil {
		return raft.ErrLogNotFound
	}
	*entry, err = decodeEntry(index, value)
	return err
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *logStore) StoreLogs(entries []*raft.Log) error {
	return l.write(func(b *pebble.Batch) error {
		for _, entry := range entries {
			if err := b.Set(entryKey(entry.Index), encodeEntry(entry), nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *logStore) DeleteRange(first, last uint64) error {
	return l.write(func(b *pebble.Batch) error { return b.DeleteRange(entryKey(first), entryKey(last+1), nil) })
}

func (l *logStore) Set(name, value []byte) error { return l.setAndCut(name, value, 0) }

// setAndCut also deletes the entries before index, in the same step.
func (l *logStore) setAndCut(name, value []byte, index uint64) error {
	return l.write(func(b *pebble.Batch) error {
		if index > 0 {
			if err := b.DeleteRange(entryKey(0), entryKey(index), nil); err != nil {
				return err
			}
		}
		return b.Set(valueKey(name), value, nil)
	})
}

func (l *logStore) Get(name []byte) ([]byte, error) { return l.read(valueKey(name)) }

func (l *logStore) SetUint64(name []byte, n uint64) error {
	return l.Set(name, binary.AppendUvarint(nil, n))
}

func (l *logStore) GetUint64(name []byte) (uint64, error) {
	value, err := l.Get(name)
	if value == nil {
		return 0, err
	}
	d := codec.NewDecoder(value)
	n := d.Uint()
	return n, d.End()
}

// size estimates the bytes that the entries from first to last take on disk.
func (l *logStore) size(first, last uint64) (uint64, error) {
	return disk.Usage(l.folder.DB, entryKey(first), entryKey(last+1))
}

func encodeEntry(entry *raft.Log) []byte {
	e := make(codec.Encoder, 0, len(entry.Data)+16)
	e.Uint(entry.Term)
	e.Byte(byte(entry.Type))
	e.Bytes(entry.Data)
	return e
}

func decodeEntry(index uint64, value []byte) (raft.Log, error) {
	d := codec.NewDecoder(value)
	entry := raft.Log{Index: index, Term: d.Uint(), Type: raft.LogType(d.Byte()), Data: d.View()}
	return entry, d.End()
}
