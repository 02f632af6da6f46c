package disk

import (
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestUsageCountsOnlyItsOwnKeys(t *testing.T) {
	const valueBytes = 64 << 10
	db, err := pebble.Open("db", &pebble.Options{FS: vfs.NewMem(), Logger: pebbleLogger{log: slog.New(slog.DiscardHandler)}})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	noise, value := rand.NewChaCha8([32]byte{}), make([]byte, valueBytes)
	for key := range byte(100) {
		_, _ = noise.Read(value) // It never fails, and keeps the value from being compressed.
		err := db.Set([]byte{key}, value, pebble.NoSync)
		if err == nil && key%25 == 24 {
			err = db.Flush()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	bytes, err := Usage(db, []byte{10}, []byte{60})
	if values := bytes / valueBytes; err != nil || values < 49 || values > 52 {
		t.Errorf("50 values take as much as %d (%v)", values, err)
	}
}
