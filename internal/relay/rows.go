package relay

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tejime/tejime/internal/relay/cloudevent"
	"github.com/tejime/tejime/internal/sqldialect"
)

const (
	// inlineBytes is the largest payload that comes with its page. A larger one
	// is read just before it is sent.
	inlineBytes   = 8 << 10
	maxErrorBytes = 500
	// codeUntranslatable is PostgreSQL's error for text that the database's encoding cannot hold.
	codeUntranslatable = "22P05"
)

// A row is an event with its place and state in the outbox.
//
// Writes name a row by seq and id together: after a TRUNCATE, a restore or a
// failover, its seq alone may belong to a new event that has not been sent.
type row struct {
	cloudevent.Event
	record
	// OrderingKey is the key as it is stored, and so names the lane. The Event's is UTF-8.
	OrderingKey string
	seq         int64
	size        int64 // of the payload
	held        bool  // parked or backing off
	// needsStandbys says that its database may show what a failover would take back.
	needsStandbys bool
}

// bounds is the extent of the table at one moment.
type bounds struct {
	lastKey  string
	lastSeq  int64
	anyLoose bool // there are events without a key
}

// bounds is the only query of an idle relay.
func (t *Table) bounds(ctx context.Context) (bounds, error) {
	var firstKey, lastKey sql.Null[string]
	var lastSeq sql.Null[int64]
	err := t.scan(ctx, []any{&firstKey, &lastKey, &lastSeq},
		fmt.Sprintf("SELECT %s, %s, (SELECT MAX(seq) FROM tejime_outbox)",
			t.asStored("(SELECT MIN(lane) FROM tejime_outbox)"), t.asStored("(SELECT MAX(lane) FROM tejime_outbox)")))
	return bounds{lastKey: lastKey.V, lastSeq: lastSeq.V, anyLoose: firstKey.Valid && firstKey.V == ""}, err
}

func (t *Table) keysAfter(ctx context.Context, key string, limit int) ([]row, error) {
	if t.dialect == sqldialect.Postgres {
		return t.rows(ctx, "WHERE lane > "+storedParameter+" ORDER BY lane, seq", limit, []byte(key))
	}
	return t.rows(ctx, t.byLane()+" WHERE lane > ? ORDER BY lane, seq", limit, key)
}

// inLane reads the rows of one key, or of none, after a position.
func (t *Table) inLane(ctx context.Context, key string, after int64, limit int) ([]row, error) {
	selection, args := t.laneAfter(key, after)
	return t.rows(ctx, selection, limit, args...)
}

// oldestSeqs reads the positions of a key's first rows.
func (t *Table) oldestSeqs(ctx context.Context, key string, limit int) (seqs []int64, err error) {
	selection, args := t.laneAfter(key, 0)
	var seq int64
	err = t.each(ctx, func(source sqldialect.Row) error {
		err := source.Scan(&seq)
		seqs = append(seqs, seq)
		return err
	}, fmt.Sprintf("SELECT seq FROM tejime_outbox %s LIMIT %d", selection, limit), args...)
	return seqs, err
}

func (t *Table) laneAfter(key string, after int64) (selection string, args []any) {
	if t.dialect == sqldialect.Postgres {
		// Given lane = ?, the planner may walk the primary key through other keys' rows.
		return "WHERE lane BETWEEN " + storedParameter + " AND " + storedParameter + " AND seq > ? ORDER BY lane, seq",
			[]any{[]byte(key), []byte(key), after}
	}
	return t.byLane() + " WHERE lane = ? AND seq > ? ORDER BY seq", []any{key, after}
}

func (t *Table) insertedAfter(ctx context.Context, seq int64, limit int) ([]row, error) {
	return t.rows(ctx, "WHERE seq > ? ORDER BY seq", limit, seq)
}

func (t *Table) byLane() string {
	switch t.dialect {
	case sqldialect.MySQL:
		return "FORCE INDEX (tejime_outbox_lane)"
	case sqldialect.SQLite:
		return "INDEXED BY tejime_outbox_lane"
	}
	return ""
}

func (t *Table) rows(ctx context.Context, selection string, limit int, args ...any) ([]row, error) {
	query := fmt.Sprintf(`SELECT seq, id, %s, %s, content_type, traceparent, tracestate, created_ms, attempts, strikes,
		parked OR retry_ms > 0 AND retry_ms > %s, octet_length(payload), CASE WHEN octet_length(payload) <= %d THEN payload END, %s
		FROM tejime_outbox %s LIMIT %d`, t.asStored("topic"), t.asStored("lane"), t.now, inlineBytes, t.hasStandbys(), selection, limit)
	var r row
	var createdMillis int64
	dest := []any{&r.seq, &r.ID, &r.Topic, &r.OrderingKey, &r.ContentType, &r.Traceparent, &r.Tracestate, &createdMillis,
		&r.attempts, &r.strikes, &r.held, &r.size, &r.Payload, &r.needsStandbys}
	rows := make([]row, 0, limit)
	err := t.each(ctx, func(source sqldialect.Row) error {
		err := source.Scan(dest...)
		r.Time, r.Event.OrderingKey = time.UnixMilli(createdMillis), r.OrderingKey
		rows = append(rows, r)
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	names := t.newNameDecoder()
	for i := range rows {
		if err := names.decode(ctx, &rows[i].Topic, &rows[i].Event.OrderingKey); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

var errGone = errors.New("the event has left the outbox")

func (t *Table) payload(ctx context.Context, r *row) (payload []byte, err error) {
	err = t.scan(ctx, []any{&payload}, "SELECT payload FROM tejime_outbox WHERE seq = ? AND id = ?", r.seq, r.ID)
	if err == nil && payload == nil {
		err = errGone
	}
	return payload, err
}

// backOff stores a verdict, unless another relay or an operator got there first.
func (t *Table) backOff(ctx context.Context, r *row, v verdict, reason string) (stored bool, err error) {
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxErrorBytes)], "?")
	changed, err := t.exec(ctx, "UPDATE tejime_outbox SET attempts = ?, strikes = ?, parked = ?, last_error = ?, retry_ms = "+t.now+
		" + ? WHERE seq = ? AND id = ? AND attempts = ?",
		v.attempts, v.strikes, v.park, strings.ReplaceAll(reason, "\x00", "?"), v.delay.Milliseconds(), r.seq, r.ID, r.attempts)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == codeUntranslatable {
		return t.backOff(ctx, r, v, strconv.QuoteToASCII(reason))
	}
	return changed == 1, err
}

func (t *Table) delete(ctx context.Context, rows []*row) error {
	seqs, ids := make([]string, len(rows)), make([]string, len(rows))
	for i, r := range rows {
		seqs[i], ids[i] = strconv.FormatInt(r.seq, 10), r.ID
	}
	seqList := strings.Join(seqs, ",")
	var err error
	switch t.dialect {
	case sqldialect.Postgres:
		_, err = t.exec(ctx, "DELETE FROM tejime_outbox WHERE seq = ANY (CAST(? AS BIGINT[])) AND id = ANY (CAST(? AS TEXT[]))", "{"+seqList+"}", ids)
	case sqldialect.MySQL:
		args := make([]any, len(ids))
		for i, id := range ids {
			args[i] = id
		}
		// Left to choose, it scans a small table, and so waits for uncommitted rows.
		_, err = t.exec(ctx, "DELETE tejime_outbox FROM tejime_outbox FORCE INDEX (PRIMARY) WHERE seq IN ("+seqList+
			") AND id IN ("+sqldialect.Placeholders(len(ids))+")", args...)
	case sqldialect.SQLite:
		// One argument each, as the driver binds many in quadratic time.
		for i, id := range ids {
			ids[i] = fmt.Sprintf(`"%X"`, id)
		}
		_, err = t.exec(ctx, "DELETE FROM tejime_outbox WHERE seq IN (SELECT value FROM json_each(?)) AND hex(id) IN (SELECT value FROM json_each(?))",
			"["+seqList+"]", "["+strings.Join(ids, ",")+"]")
	}
	return err
}
