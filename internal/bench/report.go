package bench

import (
	"cmp"
	"slices"

	"github.com/tejime/tejime/internal/wire"
)

// A Report is interleaved rounds on a coordinator and on the relay. Single
// rounds differ widely on a shared machine, so it leads with medians.
type Report struct {
	Mode    wire.Mode `json:"mode"`
	Clients int       `json:"clients"`
	Rate    float64   `json:"rate,omitempty"`

	Coordinator Series `json:"coordinator"`
	Relay       Series `json:"relay,omitzero"`
	// OfRelay is the median, over the rounds, of the coordinator's rate over the relay's.
	OfRelay float64 `json:"of_relay,omitempty"`
}

// A Series is the rounds on one target.
type Series struct {
	Median Result   `json:"median"` // the round with the median rate
	Rounds []Result `json:"rounds"`
}

// Add records a round. relay is nil if there is no baseline.
func (r *Report) Add(coordinator Result, relay *Result) {
	r.Coordinator.add(coordinator)
	if relay == nil {
		return
	}
	r.Relay.add(*relay)
	var ratios []float64
	for i, round := range r.Relay.Rounds {
		if round.PerSecond > 0 {
			ratios = append(ratios, r.Coordinator.Rounds[i].PerSecond/round.PerSecond)
		}
	}
	if slices.Sort(ratios); len(ratios) > 0 {
		r.OfRelay = ratios[(len(ratios)-1)/2]
	}
}

func (s *Series) add(round Result) {
	s.Rounds = append(s.Rounds, round)
	sorted := slices.SortedFunc(slices.Values(s.Rounds), func(a, b Result) int { return cmp.Compare(a.PerSecond, b.PerSecond) })
	s.Median = sorted[(len(sorted)-1)/2]
}

// Errors counts the transactions, in all rounds, that went wrong, and describes the first.
func (r *Report) Errors() (count int, first string) {
	for _, round := range slices.Concat(r.Coordinator.Rounds, r.Relay.Rounds) {
		count, first = count+round.Errors, cmp.Or(first, round.FirstError)
	}
	return count, first
}
