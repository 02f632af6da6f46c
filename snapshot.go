package tejime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tejime/tejime/internal/sqldialect"
	"github.com/tejime/tejime/internal/wire"
)

// A Snapshot is one read-only transaction in each of some [Databases], all as
// of one timestamp. [Resource.In] gives the handle for each.
type Snapshot struct {
	// Timestamp is no earlier than any commit that had been acknowledged when the
	// snapshot was asked for. Exactly the 2PC transactions up to it are visible.
	Timestamp time.Time

	readers []*reader
}

// A reader is a snapshot's connection to one database.
type reader struct {
	name    string
	session session
	state   readerState
}

type readerState uint8

const (
	readerIdle readerState = iota
	readerOpen
	readerBroken
)

func (s *Snapshot) session(resource string) session {
	if i := slices.IndexFunc(s.readers, func(r *reader) bool { return r.name == resource }); i >= 0 {
		return s.readers[i].session
	}
	return nil
}

// Snapshot calls read once, with a view of the databases in which no 2PC
// transaction is half done. Commits pause while the view is opened, not while it
// is read. If the coordinator's hold does not last that long, Snapshot opens it
// again, for as long as [WithRetryFor] allows.
func (d *Databases) Snapshot(ctx context.Context, read func(context.Context, *Snapshot) error) error {
	if d.invalid != nil {
		return d.invalid
	}
	s := new(Snapshot)
	defer func() {
		for _, r := range s.readers {
			_ = r.session.settle() // only to close the results
			_ = giveBack(ctx, r.session, r.close)
		}
	}()
	// Connections first: commits must not pause while a pool is waited for.
	for _, db := range d.all {
		pinned, err := db.pin(ctx)
		if err != nil {
			return fmt.Errorf("connecting to %q for a snapshot: %w", db.name, err)
		}
		s.readers = append(s.readers, &reader{name: db.name, session: pinned})
	}
	if err := s.open(ctx, d.client); err != nil {
		return fmt.Errorf("opening a snapshot: %w", err)
	}
	err := read(ctx, s)
	for _, r := range s.readers {
		err = cmp.Or(err, r.session.settle())
	}
	return err
}

func (s *Snapshot) open(ctx context.Context, c *Client) error {
	var retries retrier
	for {
		err := s.openOnce(ctx, c)
		if refusal, ok := errors.AsType[*APIError](err); !ok || refusal.Code != CodeHoldLost || !retries.pause(ctx, c, err) {
			return cmp.Or(err, ctx.Err())
		}
		if err := together(s.readers, func(r *reader) error { return r.close(ctx) }); err != nil {
			return err
		}
	}
}

func (s *Snapshot) openOnce(ctx context.Context, c *Client) error {
	var names wire.SnapshotRequest
	for _, r := range s.readers {
		names.Resources = append(names.Resources, r.name)
	}
	body, err := encode(names)
	if err != nil {
		return err
	}
	var hold struct {
		ID        string    `json:"id"`
		Timestamp time.Time `json:"timestamp"`
	}
	if err := c.do(ctx, request{method: http.MethodPost, path: "/v1/snapshots", body: body}, &hold); err != nil {
		return err
	}
	s.Timestamp = hold.Timestamp

	release := request{method: http.MethodDelete, path: "/v1/snapshots/" + wire.Escape(hold.ID)}
	if err = together(s.readers, func(r *reader) error { return r.open(ctx) }); err == nil {
		err = c.do(ctx, release, &hold)
		if err == nil || ctx.Err() == nil {
			return err
		}
	}
	// Writers are waiting, whatever has become of ctx.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = c.do(ctx, release, &hold) // else it expires
	return err
}

// open fixes what the reader sees. A plain BEGIN would leave that to its first query.
func (r *reader) open(ctx context.Context) error {
	begin := []string{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SELECT 1"}
	if r.session.Dialect() == sqldialect.MySQL {
		begin = []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"}
	}
	if err := r.session.open(ctx, begin, rollback()); err != nil {
		r.state = readerBroken
		return fmt.Errorf("resource %q: %w", r.name, err)
	}
	r.state = readerOpen
	return nil
}

func (r *reader) close(ctx context.Context) error {
	switch r.state {
	case readerBroken:
		return errors.New("the connection's state is not known")
	case readerOpen:
		r.state = readerBroken
		if err := r.session.abandon(ctx, rollback()); err != nil {
			return err
		}
	}
	r.state = readerIdle
	return nil
}

func rollback() []string { return []string{"ROLLBACK"} }
