package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tejime/tejime/internal/sched"
)

const (
	// windowEvents bounds the events in memory.
	windowEvents = 8192
	// A page is one query's rows. It shrinks where most would be thrown away.
	minPage, maxPage = 8, 512
	// minRun is the fewest events of one key that a lane is given if there are more.
	minRun = 32
	// wasteRestRatio holds the reading of rows that cannot be sent, such as
	// parked ones, to a fifth of the time.
	wasteRestRatio = 4
	// stopGrace is how long sends in flight may take to finish and be recorded.
	stopGrace = 5 * time.Second
)

// A dispatcher reads the outbox and starts a lane for each key that can move.
// It belongs to one goroutine.
type dispatcher struct {
	*relay
	term    context.Context // no send starts after it ends
	work    context.Context // outlives term by stopGrace
	deleter *deleter
	// unreplicated has the lanes that wait for the database's standbys.
	unreplicated chan *lane

	// busy and free change only between queries: a page that was read while a
	// key's lane ran may hold rows that the lane has since deleted.
	busy     map[laneID]struct{}
	free     int
	finished chan *lane

	tail      int64               // the highest seq ever seen
	pollAt    time.Time           // when to look above it next
	bookmarks map[string]bookmark // of keys that have more to send and no lane

	read, wasted int           // rows, in this sweep
	reading      time.Duration // spent in this sweep's queries
}

func (r *relay) newDispatcher(term, work context.Context) *dispatcher {
	return &dispatcher{
		relay: r, term: term, work: work, deleter: newDeleter(r),
		busy: map[laneID]struct{}{}, free: windowEvents, finished: make(chan *lane, windowEvents),
		unreplicated: make(chan *lane, windowEvents), bookmarks: map[string]bookmark{},
	}
}

// dispatch delivers events until term ends, and returns when all lanes have.
func (r *relay) dispatch(term context.Context) {
	work, abandon := context.WithCancel(context.WithoutCancel(term))
	defer abandon()
	d := r.newDispatcher(term, work)
	var helpers sync.WaitGroup
	helpers.Go(func() { d.deleter.run(work) })
	helpers.Go(d.startReplicated)
	for term.Err() == nil {
		err := d.cycle()
		r.observeDatabase(term, err)
		if err != nil {
			clear(d.bookmarks) // the database that comes back may have other rows
			sched.Pause(term, r.config.RetryInitial)
		}
	}
	grace := time.AfterFunc(stopGrace, abandon)
	for len(d.busy) > 0 {
		d.release(<-d.finished)
	}
	grace.Stop()
	close(d.deleter.queue)
	close(d.unreplicated)
	helpers.Wait()
}

// cycle sweeps the whole outbox once and rests.
func (d *dispatcher) cycle() error {
	began := time.Now()
	bounds, err := d.table.bounds(d.term)
	if err != nil {
		return err
	}
	probing := time.Since(began)
	if isEmpty := bounds.lastSeq == 0; isEmpty {
		d.standbys.worked() // No later wait would say so, if a failover took the events.
	}
	// If this sweep is like the last, it would be slow to reach the newest rows.
	if d.wasteful() && bounds.lastSeq > d.tail {
		if err := d.walkTail(); err != nil {
			return err
		}
	}
	d.tail = max(d.tail, bounds.lastSeq)
	d.read, d.wasted, d.reading = 0, 0, 0
	d.putOffPoll()
	if err := d.sweep(bounds); err != nil {
		return err
	}
	if !d.wasteful() {
		d.putOffPoll()
	}
	waste := probing + d.reading*time.Duration(d.wasted)/time.Duration(max(d.read, 1))
	return d.rest(wasteRestRatio * waste)
}

// wasteful reports whether most of the rows read since the latest sweep began could not be sent.
func (d *dispatcher) wasteful() bool { return d.wasted > d.read/2 }

// sweep walks the keys in key order and the events without a key in insertion
// order, a page of each in turn. It stops at the bounds that held at its start,
// so that it ends however fast events arrive.
//
// Each sweep starts from the beginning and meets each key at its oldest row.
// No position is remembered that a late commit could fall behind.
func (d *dispatcher) sweep(b bounds) (err error) {
	key, page, seq := "", maxPage/4, int64(0)
	keysLeft, looseLeft := b.lastKey != "", b.anyLoose
	for err == nil && (keysLeft || looseLeft) {
		if keysLeft {
			key, page, err = d.walkKeys(key, b.lastKey, page)
			keysLeft = page > 0
		}
		if err == nil && looseLeft {
			seq, err = d.walkLoose(seq)
			looseLeft = seq > 0 && seq < b.lastSeq
		}
		// New events do not wait for a walk through parked ones.
		if err == nil && d.wasteful() && time.Now().After(d.pollAt) {
			err = d.walkTail()
		}
	}
	return err
}

// walkKeys offers a page of the keys after a given one. It returns the key that
// it reached and the next page's size, which is 0 at the end. The next page
// starts after that key, so a key costs one page however long its backlog.
func (d *dispatcher) walkKeys(after, lastKey string, page int) (reached string, nextPage int, err error) {
	rows, err := d.fetch(func(ctx context.Context) ([]row, error) { return d.table.keysAfter(ctx, after, page) })
	if err != nil || len(rows) == 0 {
		return "", 0, err
	}
	full := len(rows) == page
	reached, nextPage = rows[len(rows)-1].OrderingKey, min(2*page, maxPage)
	for len(rows) > 0 {
		n := slices.IndexFunc(rows, func(r row) bool { return r.OrderingKey != rows[0].OrderingKey })
		if n < 0 {
			n = len(rows)
		}
		cut := full && n == len(rows)
		taken := d.offer(rows[:n], cut, nil)
		fillsPage := cut && n > page/2
		if fillsPage && taken == 0 {
			nextPage = minPage
		} else if fillsPage {
			nextPage = d.runLength()
		}
		rows = rows[n:]
	}
	if !full || reached >= lastKey {
		nextPage = 0
	}
	return reached, nextPage, nil
}

// walkLoose offers a page of the events without a key, and returns the position
// that it reached, or 0 at the end.
func (d *dispatcher) walkLoose(after int64) (int64, error) {
	rows, err := d.fetch(func(ctx context.Context) ([]row, error) { return d.table.inLane(ctx, "", after, maxPage) })
	for _, r := range rows {
		d.offerLoose(r)
	}
	if len(rows) < maxPage {
		return 0, err
	}
	return rows[len(rows)-1].seq, nil
}

// fetch runs a query once the window has room for a page.
func (d *dispatcher) fetch(query func(context.Context) ([]row, error)) ([]row, error) {
	for d.free < maxPage || len(d.finished) > 0 {
		select {
		case l := <-d.finished:
			d.release(l)
		case <-d.term.Done():
			return nil, d.term.Err()
		}
	}
	began := time.Now()
	rows, err := query(d.term)
	d.reading += time.Since(began)
	d.read += len(rows)
	return rows, err
}

// runLength shares out the window: a few keys get long runs, many get short ones.
func (d *dispatcher) runLength() int { return max(minRun, d.free/minRun) }

// offer starts a lane for the oldest rows of one key, up to the first that is
// held back, and returns how many it took. cut says that the key may have more.
// The rows were read from the key's start, or else mark covers them.
func (d *dispatcher) offer(rows []row, cut bool, mark bookmark) int {
	id := laneOf(&rows[0])
	run := rows[:min(len(rows), d.runLength())]
	more := cut || len(run) < len(rows)
	if held := slices.IndexFunc(run, func(r row) bool { return r.held }); held >= 0 {
		run, more = run[:held], false
	}
	if _, busy := d.busy[id]; busy || len(run) == 0 {
		d.wasted += len(rows)
		return 0
	}
	d.busy[id] = struct{}{}
	delete(d.bookmarks, id.key)
	d.free -= len(run)
	// A copy, or one slow lane would keep its whole page in memory.
	l := &lane{id: id, rows: slices.Clone(run), more: more, ahead: mark[mark.covers(run):]}
	d.start(l)
	return len(run)
}

// offerLoose starts a lane for an event that has no key.
func (d *dispatcher) offerLoose(r row) { d.offer([]row{r}, false, nil) }

func (d *dispatcher) release(l *lane) {
	delete(d.busy, l.id)
	d.free += len(l.rows)
	if l.more && len(d.bookmarks) < maxBookmarks {
		d.bookmarks[l.id.key] = l.ahead
	}
}
