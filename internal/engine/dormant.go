package engine

import (
	"slices"

	"github.com/tejime/tejime/internal/txn"
)

// A dormant state stands in for run.shown.
type dormant struct {
	mode   txn.Mode
	labels []txn.Pair
	state  []byte
}

// doze encodes the state of a run that nothing is about to look at.
func (r *run) doze() {
	inTheAir := slices.ContainsFunc(r.jobs, func(j *job) bool { return j.departed })
	if len(r.watchers) > 0 || inTheAir || r.shown.Decision == txn.Commit {
		return
	}
	r.dormant, r.shown = &dormant{r.shown.Mode, r.shown.Labels, snug(r.shown.EncodeState())}, nil
	r.definition = snug(r.definition)
}

// snug gives up the room that an encoder left to spare, if that is much.
func snug(encoded []byte) []byte {
	if cap(encoded)-len(encoded) < max(len(encoded)/4, 16) {
		return encoded
	}
	return slices.Clone(encoded)
}

// rouse must come before any use of shown that does not follow from a turn.
func (r *run) rouse() {
	d := r.dormant
	if d == nil {
		return
	}
	head := txn.Definition{ID: r.id, Mode: d.mode, Labels: d.labels}
	t, err := txn.Decode(r.partition.engine.Cluster, r.began, head, r.definition, d.state)
	if err != nil {
		panic(err) // this process encoded it, so memory or the codec is broken
	}
	r.shown, r.dormant = t, nil
}
