package faults

import (
	"flag"
	"os"
	"testing"
)

var (
	duration = flag.Duration("faults.duration", 0, "draw faults for this long, in place of the short fixed schedule")
	seed     = flag.Uint64("faults.seed", 1, "the seed of the schedule and of the clients' choices")
	logs     = flag.String("faults.logs", "", "the `folder` for logs and the history; set by the test for its isolated copy")
)

func TestCampaign(t *testing.T) {
	for _, store := range []string{"raft", "postgres"} {
		t.Run(store, func(t *testing.T) {
			if isolated() {
				planFor(store).run(t)
				return
			}
			t.Parallel()
			dir, err := os.MkdirTemp("", "tejime-faults-"+store+"-")
			must(t, err)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the servers' logs and the history are in %s", dir)
				} else {
					must(t, os.RemoveAll(dir))
				}
			})
			runIsolated(t, "-faults.logs="+dir, passOn("faults.duration"), passOn("faults.seed"))
		})
	}
}

func passOn(name string) string { return "-" + name + "=" + flag.Lookup(name).Value.String() }

func planFor(store string) plan {
	p := plan{store: store, seed: *seed, logs: *logs}
	if *duration == 0 {
		p.rounds, p.least = fixedRounds(store), successes{transfers: 50, snapshots: 15, sagas: 5}
		return p
	}
	seconds := int(duration.Seconds())
	p.rounds, p.least = randomRounds(store, *seed, *duration), successes{transfers: seconds, snapshots: seconds / 4, sagas: seconds / 8}
	return p
}
