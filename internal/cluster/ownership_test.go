package cluster

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tejime/tejime/internal/store"
)

func TestPlanIsEvenStableAndMovesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f", "g"})
		nodes := slices.Sorted(slices.Values(rapid.SliceOfNDistinct(names, 1, 5, rapid.ID).Draw(t, "nodes")))
		partitions := make([]store.Partition, store.PartitionCount)
		for i := range partitions {
			partitions[i].Owner = names.Draw(t, "owner")
		}
		planned := plan(partitions, nodes)

		share := store.PartitionCount / len(nodes)
		for _, node := range nodes {
			var had, kept, has int
			for i, p := range partitions {
				had += count(p.Owner == node)
				kept += count(p.Owner == node && planned[i] == node)
				has += count(planned[i] == node)
			}
			if has < share || has > share+1 || kept != min(had, has) {
				t.Fatalf("%s had %d, keeps %d and gets %d", node, had, kept, has)
			}
		}
		for i := range partitions {
			partitions[i].Owner = planned[i]
		}
		if again := plan(partitions, nodes); !slices.Equal(again, planned) {
			t.Fatal("a plan that was carried out changes")
		}
	})
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
