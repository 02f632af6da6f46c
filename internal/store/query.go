package store

import (
	"slices"

	"github.com/tejime/tejime/internal/instant"
)

// A Query selects records. A zero field matches everything.
type Query struct {
	Status    Status
	Mode      Mode
	Attention bool
	Labels    []Label         // all of them
	Since     instant.Instant // Began >= Since
	Until     instant.Instant // Began < Until

	After Position // where the page before this one ended
	Limit int      // at least 1
}

// Matches reports whether r passes q's filters.
func (q Query) Matches(r *Record) bool {
	switch {
	case q.Status != 0 && r.Status != q.Status,
		q.Mode != 0 && r.Mode != q.Mode,
		q.Attention && !r.Attention,
		r.Began < q.Since,
		q.Until != 0 && r.Began >= q.Until:
		return false
	}
	for _, label := range q.Labels {
		if !slices.Contains(r.Labels, label) {
			return false
		}
	}
	return true
}

// A Position is a place in the order of List: Began falling, then ID falling.
// It means the same on every node, and the zero Position is the start.
type Position struct {
	Began instant.Instant
	ID    string
}

// MaxPageBytes ends a page early once its definitions and states exceed it.
const MaxPageBytes = 4 << 20

// A Page is part of a listing. A store bounds the work of one page, so a page
// may be short, even empty, while Next says that there is more.
type Page struct {
	Records []Record
	Next    Position // zero at the end
}
