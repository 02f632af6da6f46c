package pebble

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tejime/tejime/internal/store"
	"github.com/tejime/tejime/internal/store/batch"
	"github.com/tejime/tejime/internal/store/disk"
)

func (a *applier) write(w *batch.Write, full bool) error {
	r := &w.Record
	partition := store.PartitionOf(r.ID)
	if !a.holds(store.Fence{Partition: partition, Epoch: w.Epoch}) {
		return store.ErrFenced
	}
	old := a.head(r.ID)
	isOtherRun := old.exists() && r.Began != old.began
	switch {
	case r.Version != old.version+1, isOtherRun, w.SameResults > old.results:
		return store.ErrConflict
	case full && !old.exists():
		return store.ErrFull
	}
	if w.Relabel && old.exists() && !a.unlabel(r.ID, old.version) {
		return store.ErrConflict
	}
	a.putRecord(w, old)
	if r.CommitTimestamp > a.partitions[partition].LastCommit {
		a.changePartition(partition).LastCommit = r.CommitTimestamp
	}
	return nil
}

// unlabel deletes the keys of a record's labels. It cannot if this batch has
// written that version, since a read does not see the batch.
func (a *applier) unlabel(id string, version uint64) bool {
	if !a.stored(id) {
		return false
	}
	r, err := readState(a.db, id)
	if a.check(err); err != nil || r.Version != version {
		return false
	}
	a.check(readPart(a.db, &r, partDefinition, decodeDefinition))
	a.deleteLabels(&r)
	return true
}

func (a *applier) deleteLabels(r *store.Record) {
	for _, label := range r.Labels {
		a.check(a.out.Delete(a.newKey().label(label).position(r.Position()), nil))
	}
}

func (a *applier) head(id string) head {
	if h, ok := a.heads[id]; ok {
		return h
	}
	if !a.stored(id) {
		return head{}
	}
	r, err := readState(a.db, id)
	a.check(err)
	return headOf(&r)
}

// stored reports whether id was in use before this batch. It asks through one
// iterator for the whole batch: a Get would build one each time, and would not
// use the bloom filters of the last level.
func (a *applier) stored(id string) bool {
	if a.ids == nil {
		ids := key{spaceID}
		iter, err := a.db.NewIter(&pebble.IterOptions{LowerBound: ids, UpperBound: ids.end(), UseL6Filters: a.filtersFit(ids)})
		if a.check(err); err != nil {
			return false
		}
		a.ids = iter
	}
	found := a.ids.SeekPrefixGE(a.newKey().named(spaceID, id))
	a.check(a.ids.Error())
	return found
}

// filtersFit reports whether the bloom filters of a key space fit the cache. One
// that has to be read from disk costs more than it saves.
func (a *applier) filtersFit(space key) bool {
	const (
		maxBytes = 256 << 20 // of keys, whose filters take about a twentieth
		recheck  = 4096
	)
	if a.lookups%recheck == 0 {
		size, err := disk.Usage(a.db, space, space.end())
		a.check(err)
		a.fewIDs = size < maxBytes
	}
	a.lookups++
	return a.fewIDs
}

func (a *applier) remember(id string, h head) {
	a.heads[id] = h
	if !h.hasWork() {
		a.retired = append(a.retired, id)
	}
}

func (a *applier) putRecord(w *batch.Write, old head) {
	r := &w.Record
	at, now := r.Position(), headOf(r)
	now.results += w.SameResults
	if !old.exists() {
		a.set(a.newKey().named(spaceID, r.ID), key(a.newValue()).at(r.Began, ""))
	}
	if !old.exists() || w.Relabel {
		for _, label := range r.Labels {
			a.set(a.newKey().label(label).position(at), nil)
		}
	}
	if !old.exists() || !w.SameDefinition {
		a.set(a.newKey().record(at, partDefinition), encodeDefinition(a.newValue(), r))
	}
	a.set(a.newKey().record(at, partState), encodeState(a.newValue(), r, now.results))
	for i, result := range r.Results {
		// Not through set, which would take the caller's bytes as scratch space.
		a.check(a.out.Set(a.newKey().result(at, w.SameResults+i), result, nil))
	}
	a.deleteResults(at, now.results, old.results)
	a.reindex(r, old, now)
}

func (a *applier) deleteResults(at store.Position, from, to int) {
	for number := from; number < to; number++ {
		a.check(a.out.Delete(a.newKey().result(at, number), nil))
	}
}

func (a *applier) deleteRecord(r *store.Record) {
	at := r.Position()
	a.check(a.out.Delete(a.newKey().named(spaceID, r.ID), nil))
	a.deleteLabels(r)
	a.check(a.out.Delete(a.newKey().record(at, partDefinition), nil))
	a.check(a.out.Delete(a.newKey().record(at, partState), nil))
	a.deleteResults(at, 0, len(r.Results))
	old := headOf(r)
	old.version = 1 // An expiry key has no version, and reindex only needs to see that the record existed.
	a.reindex(r, old, head{})
}

// reindex moves r's index keys from what old called for to what now does. It
// never sets a key that is there, as a single delete requires.
func (a *applier) reindex(r *store.Record, old, now head) {
	at, partition := r.Position(), store.PartitionOf(r.ID)
	if old.status != now.status || old.mode != now.mode {
		a.toggle(a.newKey().class(old.status, old.mode).position(at), old.exists(), false)
		a.toggle(a.newKey().class(now.status, now.mode).position(at), false, now.exists())
	}
	a.toggle(a.newKey().attention().position(at), old.attention, now.attention)
	a.toggle(a.newKey().partition(spaceUnfinished, partition).position(at), old.hasWork(), now.hasWork())
	a.toggle(a.newKey().partition(spaceParked, partition).position(at), old.parked, now.parked)
	if old.wakes() != now.wakes() || old.wake != now.wake {
		a.toggle(a.newKey().partition(spaceWake, partition).at(old.wake, r.ID), old.wakes(), false)
		a.toggle(a.newKey().partition(spaceWake, partition).at(now.wake, r.ID), false, now.wakes())
	}

	a.toggle(a.newKey().partition(spaceExpiry, partition).at(old.finishedAt, r.ID), old.purgeable(), false)
	if now.purgeable() {
		expiry := a.newKey().partition(spaceExpiry, partition).at(now.finishedAt, r.ID)
		a.set(expiry, encodeExpiry(a.newValue(), r, now.results))
		if bytes.Compare(expiry, a.purgedTo[partition]) < 0 {
			a.purgedTo[partition] = bytes.Clone(expiry)
		}
	}
	a.remember(r.ID, now)
}

func (a *applier) toggle(k key, was, is bool) {
	switch {
	case is && !was:
		a.set(k, nil)
	case was && !is:
		a.check(a.out.SingleDelete(k, nil))
	}
}

func (a *applier) purge(p batch.Purge, full bool) batch.Result {
	if !a.holds(p.Fence) {
		return batch.Result{Err: store.ErrFenced}
	}
	prefix := key{}.partition(spaceExpiry, p.Fence.Partition)
	from := &a.purgedTo[p.Fence.Partition]
	if *from == nil {
		*from = bytes.Clone(prefix)
	}
	to := prefix.at(p.Cutoff, "")
	if bytes.Compare(*from, to) >= 0 {
		return batch.Result{}
	}
	var result batch.Result
	a.check(scan(a.db, *from, to, func(k, value []byte) (bool, error) {
		if result.Purged == p.Limit {
			to = bytes.Clone(k)
			return false, nil
		}
		r, err := decodeExpiry(k[len(prefix):], value)
		if err == nil {
			a.deleteRecord(&r)
			result.Purged++
		}
		return true, err
	}))
	if full && result.Purged > 0 {
		// Space returns only after a flush, and little else is being written.
		// This deletes nothing more, but a range deletion schedules one.
		a.check(a.out.DeleteRange(*from, to, nil))
	}
	*from = to
	return result
}

// importStep refuses with ErrConflict a step that another import has overtaken.
func (a *applier) importStep(step batch.Import, full bool) error {
	switch {
	case step.Step == batch.ImportBegin:
		return a.beginImport(step.Token)
	case step.Token != a.importToken:
		return store.ErrConflict
	case step.Step == batch.ImportEnd:
		a.setImportToken(0)
		return nil
	case full:
		return store.ErrFull
	}
	a.raiseFormat(step.Format)
	for n, p := range step.Partitions {
		*a.changePartition(n) = p
	}
	for _, r := range step.Registers {
		a.putRegister(r.Name, r.Register)
	}
	for i := range step.Records {
		r := &step.Records[i]
		if r.Version == 0 || a.head(r.ID).exists() {
			return store.ErrConflict
		}
		a.putRecord(&batch.Write{Record: *r}, head{})
	}
	return nil
}

func (a *applier) beginImport(token uint64) error {
	if a.importToken == 0 && !a.empty() {
		return store.ErrNotEmpty
	}
	start, end := everything()
	a.check(a.out.DeleteRange(start, key{spaceMeta}, nil))
	a.check(a.out.DeleteRange(key{spaceMeta + 1}, end, nil))
	clear(a.partitions[:])
	clear(a.heads)
	clear(a.registers)
	a.setImportToken(token)
	return nil
}

func (a *applier) setImportToken(token uint64) {
	a.importToken = token
	a.setMeta(metaImport, token)
}

func (a *applier) empty() bool {
	empty := a.partitions == [store.PartitionCount]store.Partition{}
	for _, space := range []key{{spaceID}, {spaceRegister}} {
		a.check(scan(a.db, space, space.end(), func(_, _ []byte) (bool, error) {
			empty = false
			return false, nil
		}))
	}
	return empty
}
