package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tejime/tejime/internal/store"
)

const (
	// smallColumns and then state and definition are what scanRecord reads.
	smallColumns     = `id, began, mode, labels, version, status, attention, commit_timestamp, finished_at`
	selectRecords    = `SELECT ` + smallColumns + `, state, definition FROM tejime_store_records`
	selectPartitions = `SELECT epoch, owner, horizon, last_commit FROM tejime_store_partition_states ORDER BY partition`
)

func scanRecord(row pgx.CollectableRow) (store.Record, error) { return scanRecordAnd(row) }

func scanRecordAnd(row pgx.CollectableRow, more ...any) (r store.Record, err error) {
	var (
		id     []byte
		labels [][]byte
	)
	err = row.Scan(append([]any{
		&id, (*int64)(&r.Began), (*uint8)(&r.Mode), &labels, &r.Version, (*uint8)(&r.Status), &r.Attention,
		(*int64)(&r.CommitTimestamp), (*int64)(&r.FinishedAt), &r.State, &r.Definition,
	}, more...)...)
	r.ID = string(id)
	for pair := range slices.Chunk(labels, 2) {
		r.Labels = append(r.Labels, store.Label{Key: string(pair[0]), Value: string(pair[len(pair)-1])})
	}
	return r, err
}

// flatten returns labels as their column has them.
func flatten(labels []store.Label) [][]byte {
	parts := make([][]byte, 0, 2*len(labels))
	for _, label := range labels {
		parts = append(parts, []byte(label.Key), []byte(label.Value))
	}
	return parts
}

func scanPartition(row pgx.CollectableRow) (p store.Partition, err error) {
	var owner []byte
	err = row.Scan(&p.Epoch, &owner, (*int64)(&p.Horizon), (*int64)(&p.LastCommit))
	p.Owner = string(owner)
	return p, err
}

// Get implements [store.Records].
func (s *Store) Get(ctx context.Context, id string) (store.Record, error) {
	found, err := query(ctx, s, s.reads, scanRecord, selectRecords+` WHERE id = $1`, []byte(id))
	if err != nil {
		return store.Record{}, err
	}
	if len(found) == 0 {
		return store.Record{}, store.ErrNotFound
	}
	return found[0], nil
}

// Unfinished implements [store.Records]. It reads them all first, so that a slow
// visitor holds no connection.
func (s *Store) Unfinished(ctx context.Context, partition int, visit func(store.Record) error) error {
	records, err := query(ctx, s, s.reads, scanRecord, selectRecords+` WHERE partition = $1 AND status < 4 ORDER BY began, id`, partition)
	for i := 0; err == nil && i < len(records); i++ {
		err = visit(records[i])
	}
	return err
}

// Partitions implements [store.Partitions].
func (s *Store) Partitions(ctx context.Context) ([]store.Partition, error) {
	return query(ctx, s, s.reads, scanPartition, selectPartitions)
}

// Load implements [store.Registers].
func (s *Store) Load(ctx context.Context, name string) (store.Register, error) {
	found, err := query(ctx, s, s.reads, pgx.RowToStructByPos[store.Register],
		`SELECT version, value FROM tejime_store_registers WHERE name = $1`, []byte(name))
	if len(found) == 0 {
		return store.Register{}, err
	}
	return found[0], nil
}
