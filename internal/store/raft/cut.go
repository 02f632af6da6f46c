package raft

// The log keeps this much, so that a node that restarts needs no snapshot.
const (
	defaultKeptEntries = 1 << 16
	maxLogBytes        = 256 << 20
)

func (s *Store) keepLogShort() {
	for pause(s.running, 2*s.opts.ElectionTimeout, nil) {
		if err := s.cutLog(); err != nil && s.running.Err() == nil {
			s.opts.Logger.Debug("could not cut the Raft log yet", "error", err)
		}
	}
}

// keepStateFresh bounds what a backup of a crashed node's folder lacks. It can
// use only the state: the folder does not say which entries were committed.
func (s *Store) keepStateFresh() {
	for pause(s.running, s.opts.syncPause, nil) {
		_ = s.replica.Sync() // the folder reports its own failure
	}
}

// cutLog takes a snapshot once the log is a quarter longer than it should be.
func (s *Store) cutLog() error {
	first, err := s.log.FirstIndex()
	if err != nil || first == 0 {
		return err
	}
	last := max(first, s.raft.LastIndex())
	size, err := s.log.size(first, last)
	if err != nil {
		return err
	}
	length, budget := last-first+1, uint64(maxLogBytes)
	if s.Full() {
		budget /= 64
	} else if s.snapshots.held() {
		return nil
	}
	keep := min(s.opts.keptEntries, budget/max(1, size/length))
	if length <= keep+keep/4 {
		return nil
	}
	config := s.raft.ReloadableConfig()
	config.TrailingLogs = keep
	if err := s.raft.ReloadConfig(config); err != nil {
		return err
	}
	return await(s.running, s.raft.Snapshot())
}
