package scale

import (
	"testing"
	"time"

	"github.com/tejime/tejime/internal/testnode"
)

// BenchmarkSoak runs five minutes of load while retention purges. A second node,
// started afresh for a few seconds each minute, shows what the machine's drift
// alone does.
func BenchmarkSoak(b *testing.B) {
	const minutes, slices = 5, 6
	l, minute := newLoader(b), scaled(time.Minute)
	node := testnode.New(b, "--retention", (minute / 2).String()).Start()
	var rates, ofFresh []float64
	for range minutes {
		fresh := testnode.New(b).Start()
		var rate, freshRate float64
		for range slices {
			rate += l.run(node, usualClients, minute/slices).PerSecond / slices
			freshRate += l.rate(fresh) / slices
		}
		fresh.Kill()
		rates, ofFresh = append(rates, rate), append(ofFresh, rate/freshRate)
	}
	b.Logf("sagas a second, by minute: %.0f; of a fresh node's: %.2f", rates, ofFresh)
	b.ReportMetric(rates[minutes-1]/rates[0], "last/first")
	b.ReportMetric(ofFresh[minutes-1]/ofFresh[0], "last/first-less-drift")
	b.ReportMetric(peakMegabytes(b, node), "peak-MB")
}

// BenchmarkDisk measures the folder that a minute of load leaves.
func BenchmarkDisk(b *testing.B) {
	node := testnode.New(b).Start()
	sagas := newLoader(b).run(node, usualClients, scaled(time.Minute)).Finished
	node.Stop()
	node.Start().Stop() // which deletes the logs that are kept for reuse
	b.Logf("%d sagas", sagas)
	b.ReportMetric(folderBytes(b, node)/float64(sagas), "bytes/saga")
}

// BenchmarkOverload brings ten times the clients that a node lets wait. They
// come back when Retry-After says.
func BenchmarkOverload(b *testing.B) {
	const crowd = 10 * 1024
	l, node := newLoader(b), testnode.New(b).Start()
	before := l.run(node, usualClients, 5*time.Second)
	crowded := l.run(node, crowd, scaled(40*time.Second))
	after := l.run(node, usualClients, 5*time.Second)
	b.Logf("sagas a second: %.0f before, %.0f after; in the crowd: %+v", before.PerSecond, after.PerSecond, crowded)
	b.ReportMetric(2*crowded.PerSecond/(before.PerSecond+after.PerSecond), "rate-ratio")
	b.ReportMetric(crowded.OverloadedP50, "ms/429")
	b.ReportMetric(peakMegabytes(b, node), "peak-MB")
}

// BenchmarkStores compares the shared stores with a lone node. All the load
// goes to one node.
func BenchmarkStores(b *testing.B) {
	for _, kind := range []string{"raft", "postgres"} {
		b.Run(kind, func(b *testing.B) {
			c := testnode.NewCluster(b, kind)
			if c.Postgres != nil {
				c.Nodes = c.Nodes[:1]
			}
			compare(11, testnode.New(b).Start(), c.Start().Nodes[0], newLoader(b).rate).report(b, "rate", "sagas/s")
		})
	}
}
