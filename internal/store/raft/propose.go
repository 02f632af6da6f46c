package raft

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/tejime/tejime/internal/store/batch"
	"github.com/tejime/tejime/internal/store/pebble"
)

// sequenceBits is how much of a proposal's sequence counts batches. The rest
// counts the node's starts.
const sequenceBits = 40

var errNoLeader = errors.New("the cluster has no leader; a majority of its members must be up and reach one another")

// commit is the node's [batch.CommitFunc].
func (s *Store) commit(changes []batch.Change) ([]batch.Result, error) {
	s.sequence++
	proposal := pebble.Proposal{Proposer: s.self.id, Sequence: s.sequence, Batch: batch.Batch{Changes: changes, Full: s.Full()}}
	ctx, cancel := context.WithTimeout(s.running, s.opts.Timeout)
	defer cancel()
	var a answer
	err := s.onLeader(ctx, func(ctx context.Context, leader string) (err error) {
		if leader == "" {
			a, err = s.propose(ctx, proposal)
		} else {
			a, err = s.peers.propose(ctx, leader, proposal)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.proposedAt.Store(a.index)
	results, err := batch.DecodeResults(a.results)
	if err != nil || len(results) != len(changes) {
		err = fmt.Errorf("the cluster has seen later batches from this node, so its data folder was rolled back; empty it, start the node, and run: tejime cluster replace %s", s.opts.Address)
		s.fail(err)
		return nil, err
	}
	return results, nil
}

// onLeader repeats attempt until it succeeds or ctx ends. It passes the leader's
// address, or "" if that is this node, and ends an attempt when the leader
// changes, since a frozen one would never answer.
func (s *Store) onLeader(ctx context.Context, attempt func(ctx context.Context, leader string) error) error {
	for {
		changed := s.leaderChanged.next()
		err := s.whyNoLeader()
		if address, id := s.raft.LeaderWithID(); string(id) == s.self.id {
			err = attempt(ctx, "")
		} else if id != "" {
			untilChange, cancel := context.WithCancel(ctx)
			go func() {
				select {
				case <-changed:
					cancel()
				case <-untilChange.Done():
				}
			}()
			err = attempt(untilChange, string(address))
			cancel()
		}
		if err == nil {
			return nil
		}
		if !pause(ctx, retryPause, changed) {
			if s.running.Err() != nil {
				return context.Cause(s.running)
			}
			return fmt.Errorf("no answer from the Raft cluster: %w", err)
		}
	}
}

func (s *Store) whyNoLeader() error {
	if why := s.waiting.Load(); why != nil {
		return errors.New(*why)
	}
	return errNoLeader
}

// propose appends to the log of this node, as the leader.
func (s *Store) propose(ctx context.Context, p pebble.Proposal) (answer, error) {
	future := s.raft.Apply(encodeProposal(p), s.opts.Timeout)
	if err := await(ctx, future); err != nil {
		return answer{}, err
	}
	results, ok := future.Response().([]byte)
	if !ok {
		return answer{}, errors.New("the leader has failed")
	}
	return answer{index: future.Index(), results: results}, nil
}

// catchUp returns once this node has applied all that was acknowledged, on any
// node, before the call.
func (s *Store) catchUp(ctx context.Context) error {
	if err := s.Barrier(ctx); err != nil {
		return err
	}
	index := s.proposedAt.Load()
	if s.replica.Applied() >= index {
		return nil
	}
	ctx, detach := s.whileRunning(ctx)
	defer detach()
	ctx, cancel := context.WithTimeoutCause(ctx, s.opts.Timeout, errors.New("this node is still catching up with the Raft cluster"))
	defer cancel()
	// A follower hears that an entry is committed along with the next one.
	go s.Barrier(ctx) //nolint:errcheck // it only saves time
	for {
		changed := s.appliedChanged.next()
		if s.replica.Applied() >= index {
			return nil
		}
		if !pause(ctx, retryPause, changed) {
			return context.Cause(ctx)
		}
	}
}

// Ready waits until this node is in a cluster that has a leader, and has caught
// up with it. If ctx ends first, the error says what is missing.
func (s *Store) Ready(ctx context.Context) error {
	for {
		err := s.catchUp(ctx)
		switch {
		case err == nil:
			return nil
		case s.running.Err() != nil:
			return context.Cause(s.running)
		case pause(ctx, retryPause, nil):
			continue
		}
		if leader, _ := s.raft.LeaderWithID(); leader == "" {
			return fmt.Errorf("%w: %w", ctx.Err(), s.whyNoLeader())
		}
		return fmt.Errorf("%w: this node has not caught up with the leader", ctx.Err())
	}
}

// HandOver passes the leadership on, if this node has it, so that the others
// need not wait for an election. Call it while the Handler is still served.
func (s *Store) HandOver() {
	voters := 0
	for _, server := range s.servers() {
		if server.Suffrage == raft.Voter {
			voters++
		}
	}
	if s.raft.State() != raft.Leader || voters < 2 {
		return
	}
	ctx, cancel := context.WithTimeout(s.running, 2*s.opts.ElectionTimeout)
	defer cancel()
	if err := await(ctx, s.raft.LeadershipTransfer()); err != nil {
		s.opts.Logger.Warn("could not hand over the Raft leadership; the others will elect a leader", "error", err)
	}
}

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
