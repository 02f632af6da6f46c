package disk

import "github.com/cockroachdb/pebble/v2"

// Usage estimates the bytes of tables that the keys from start, up to end, take.
// In Pebble 2.1, EstimateDiskUsage races with the choice of compactions.
func Usage(db *pebble.DB, start, end []byte) (bytes uint64, err error) {
	levels, err := db.SSTables(pebble.WithKeyRangeFilter(start, end), pebble.WithApproximateSpanBytes())
	for _, tables := range levels {
		for _, table := range tables {
			bytes += table.ApproximateSpanBytes
		}
	}
	return bytes, err
}
