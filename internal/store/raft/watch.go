package raft

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
)

// absentAfter is how many looks in a row a member must miss to be worth a
// warning. A restart, or a cluster that stops together, takes fewer.
const absentAfter = 10

var errNoLeader = errors.New("the Raft cluster has no leader; a majority of its members must be up and reach one another")

func (s *Store) watchLeader() {
	changes := make(chan raft.Observation, 1) // one pending is enough to look again
	s.raft.RegisterObserver(raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	var known raft.ServerAddress
	for {
		s.leaderChanged.fire()
		if leader, _ := s.raft.LeaderWithID(); leader != known {
			if known = leader; leader == "" {
				s.opts.Logger.Info("the Raft cluster has no leader")
			} else {
				s.opts.Logger.Info("the Raft cluster has a leader", "leader", string(leader))
			}
		}
		select {
		case <-changes:
		case <-s.running.Done():
			return
		}
	}
}

// watchMembers logs a member's absence once, and keeps what it last saw for
// whyNoLeader, which must not wait for the network.
func (s *Store) watchMembers() {
	var missed map[string]int // looks in a row, by id
	for pause(s.running, 2*s.opts.ElectionTimeout, nil) {
		members, before := s.Status(s.running), missed
		if s.running.Err() != nil {
			return
		}
		s.lastSeen.Store(&members)
		missed = map[string]int{}
		for _, m := range members {
			if m.Problem != "" {
				missed[m.ID] = before[m.ID] + 1
			}
			switch {
			case missed[m.ID] == absentAfter:
				s.opts.Logger.Warn("a Raft member is absent; bring it back, or replace or remove it", "node", m.Address, "error", m.Problem)
			case missed[m.ID] == 0 && before[m.ID] >= absentAfter:
				s.opts.Logger.Info("a Raft member is back", "node", m.Address)
			}
		}
	}
}

func (s *Store) whyNoLeader() error {
	if why := s.waiting.Load(); why != nil {
		return errors.New(*why)
	}
	seen := s.lastSeen.Load()
	if seen == nil {
		return errNoLeader
	}
	var present, absent []string
	for _, m := range *seen {
		switch {
		case m.disowns:
			return fmt.Errorf("this node was removed from the Raft cluster; stop it, or run on a member: tejime cluster add %s", s.opts.Address)
		case !m.Voter:
		case m.Problem == "":
			present = append(present, m.Address)
		default:
			absent = append(absent, m.Address)
		}
	}
	if len(absent) == 0 || len(present) > len(absent) {
		return errNoLeader
	}
	return fmt.Errorf("the Raft cluster has no leader, since this node reaches only %d of its %d voters; to make a majority, start or reconnect %s",
		len(present), len(present)+len(absent), strings.Join(absent, ", "))
}

// A lateError is a context's error that says what the wait was for.
type lateError struct{ why, err error }

func (e lateError) Error() string { return e.why.Error() }
func (e lateError) Unwrap() error { return e.err }

// explainDeadline improves on err if it only says that time ran out.
func (s *Store) explainDeadline(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if leader, _ := s.raft.LeaderWithID(); leader != "" {
		return lateError{fmt.Errorf("the Raft leader, %s, has not answered in time; check the members' disks and network", leader), err}
	}
	return lateError{s.whyNoLeader(), err}
}
