package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/txn"
)

func (r *rig) commit(id string) {
	r.start(r.transfer(id, ""), engine.Wait{})
	r.apply(id, txn.CommitRequested{}, engine.Wait{For: time.Millisecond})
}

func (r *rig) hold(resources ...string) engine.HoldID {
	held, err := r.Hold(resources, time.Minute)
	r.must(err)
	return held.ID
}

func TestCutAppliesCommitsUpToItsTimestampAndHoldsTheRest(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("a commit", after(time.Second, done))
		r.commit("before the hold")
		hold, elsewhere := r.hold("a"), r.hold("c")
		r.commit("before the cut")
		cut := instant.Of(time.Now())
		time.Sleep(time.Millisecond)
		r.commit("after the cut")

		r.must(r.Cut(r.t.Context(), hold, cut))
		r.wantStatus("before the hold", txn.Committed)
		r.wantStatus("before the cut", txn.Committed)
		time.Sleep(10 * time.Second)
		r.wantStatus("after the cut", txn.Running)

		later := r.hold("a", "b") // which cannot hold back an earlier commit
		r.must(r.Confirm(hold, true))
		r.wantStatus("after the cut", txn.Committing)
		r.must(errors.Join(r.Confirm(later, true), r.Confirm(elsewhere, true)))
	})
}

func TestHoldExpiresAndIsThenNotConfirmed(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		hold := r.hold("a")
		r.commit("order")
		time.Sleep(time.Minute)
		r.wantStatus("order", txn.Committed)
		if err := r.Confirm(hold, true); !errors.Is(err, engine.ErrHoldLost) {
			r.t.Errorf("got %v", err)
		}
	})
}

func TestHoldIsLostWithAnyPartition(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		hold := r.hold("a")
		r.Drop(7)
		if cut, confirm := r.Cut(r.t.Context(), hold, 1), r.Confirm(hold, true); !errors.Is(cut, engine.ErrHoldLost) || !errors.Is(confirm, engine.ErrHoldLost) {
			r.t.Errorf("cut: %v; confirm: %v", cut, confirm)
		}
	})
}

func TestStuckCommitRefusesAHoldOnItsResourceOnly(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.on("b commit", always(lost))
		r.commit("stuck")
		if _, err := r.Hold([]string{"a", "b"}, time.Minute); !errors.Is(err, engine.ErrCommitStuck) {
			r.t.Errorf("got %v", err)
		}
		r.commit("not held")
		r.wantStatus("not held", txn.Committing)
		r.must(r.Cut(r.t.Context(), r.hold("a"), instant.Of(time.Now())))
	})
}
