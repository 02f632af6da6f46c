package lane

import (
	"cmp"
	"slices"
)

// A Status describes one lane.
type Status struct {
	Host            string
	Queued, Running int
	Down            bool
}

// Queued returns how many jobs wait for a host.
func (s *Set) Queued(host string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lanes[host]; l != nil {
		return l.queue.Len()
	}
	return 0
}

// Statuses describes every lane, the longest queue first.
func (s *Set) Statuses() []Status {
	s.mu.Lock()
	all := make([]Status, 0, len(s.lanes))
	for _, l := range s.lanes {
		all = append(all, Status{Host: l.host, Queued: l.queue.Len(), Running: l.running, Down: l.down()})
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(b.Queued-a.Queued, cmp.Compare(a.Host, b.Host)) })
	return all
}
