package resource

import (
	"cmp"
	"context"
)

// SweepTwice sweeps every resource as often as it takes to act on a branch.
func (s *Set) SweepTwice(ctx context.Context) (err error) {
	for _, r := range s.resources {
		err = cmp.Or(err, s.sweep(ctx, r), s.sweep(ctx, r))
	}
	return err
}

// PurgeAll purges every resource once.
func (s *Set) PurgeAll(ctx context.Context) (err error) {
	for _, r := range s.resources {
		err = cmp.Or(err, s.purge(ctx, r))
	}
	return err
}
