package relay

import (
	"context"
	"slices"
	"time"
)

// Between sweeps the dispatcher takes shortcuts to the work that it knows of.
// They are for speed only: the next sweep finds whatever they miss.

const maxBookmarks = 512

// A bookmark lets a key go on from its last delivered row. Reading from its
// oldest row each time would step over all the deleted ones again, which the
// database keeps for as long as any older transaction is open.
//
// A row may have committed late, behind the bookmark. That is no breach of order
// for the rows up to ceiling: they were inserted before the key was last read
// from its start, so whatever had committed before them was seen then.
type bookmark struct{ after, ceiling int64 }

// rest waits for the next sweep: one poll, or longer after a wasteful sweep.
// Meanwhile it keeps backlogged keys going and, at each poll, takes up the rows
// inserted since the sweep, so that a long rest does not delay them.
func (d *dispatcher) rest(atLeast time.Duration) (err error) {
	until, poll := time.Now().Add(atLeast), time.Now().Add(d.config.Poll)
	for err == nil && d.term.Err() == nil {
		switch now := time.Now(); {
		case now.Before(poll) && len(d.bookmarks) > 0:
			err = d.resumeOneKey()
		case now.Before(poll):
			d.awaitLane(poll)
		case now.Before(until):
			err, poll = d.walkTail(), now.Add(d.config.Poll)
		default:
			return nil
		}
	}
	return err
}

func (d *dispatcher) awaitLane(until time.Time) {
	select {
	case l := <-d.finished:
		d.release(l)
	case <-time.After(time.Until(until)):
	case <-d.term.Done():
	}
}

func (d *dispatcher) resumeOneKey() error {
	for key, mark := range d.bookmarks {
		delete(d.bookmarks, key)
		return d.resume(key, mark)
	}
	return nil
}

func (d *dispatcher) resume(key string, mark bookmark) error {
	rows, full, err := d.fetchRun(key, mark.after)
	if err != nil {
		return err
	}
	switch above := slices.IndexFunc(rows, func(r row) bool { return r.seq > mark.ceiling }); {
	case above == 0:
		return d.visit(key)
	case above > 0:
		d.offer(rows[:above], true, mark.ceiling)
	case len(rows) > 0:
		d.offer(rows, full, mark.ceiling)
	}
	return nil
}

// visit offers the oldest events of one key.
func (d *dispatcher) visit(key string) error {
	rows, full, err := d.fetchRun(key, 0)
	if len(rows) > 0 {
		d.offer(rows, full, d.newest)
	}
	return err
}

func (d *dispatcher) fetchRun(key string, after int64) (rows []row, full bool, err error) {
	page := d.runLength()
	rows, err = d.fetch(func(ctx context.Context) ([]row, error) { return d.table.inLane(ctx, key, after, page) })
	return rows, len(rows) == page, err
}

// walkTail takes up the rows above the highest seq seen so far.
func (d *dispatcher) walkTail() error {
	rows, err := d.fetch(func(ctx context.Context) ([]row, error) { return d.table.insertedAfter(ctx, d.tail, maxPage) })
	keys := map[string]struct{}{}
	for _, r := range rows {
		if d.tail = r.seq; r.OrderingKey == "" {
			d.offerLoose(r)
		} else {
			keys[r.OrderingKey] = struct{}{}
		}
	}
	for key := range keys {
		if err := d.visit(key); err != nil {
			return err
		}
	}
	return err
}
