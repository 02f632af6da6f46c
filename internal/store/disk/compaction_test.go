package disk

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestOpenDoesNotWaitForADueCompactionAndNoneIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		pileUp := func(db *pebble.DB) {
			for range 8 {
				must(db.Flush())
				must(db.Set([]byte("key"), nil, pebble.Sync))
			}
		}
		files, quiet := vfs.NewMem(), pebbleLogger{log: slog.New(slog.DiscardHandler)}
		db, err := pebble.Open("db", &pebble.Options{FS: files, Logger: quiet, DisableAutomaticCompactions: true})
		must(err)
		pileUp(db)
		must(db.Close())

		var ended atomic.Bool
		listener := &pebble.EventListener{CompactionEnd: func(pebble.CompactionInfo) { ended.Store(true) }}
		slow := slowTables{FS: files, armed: new(atomic.Bool)}
		listener.CompactionBegin = func(pebble.CompactionInfo) { slow.armed.Store(true) }
		db, err = openPebble("db", &pebble.Options{FS: slow, Logger: quiet, EventListener: listener})
		must(err)
		defer db.Close()
		if ended.Load() {
			t.Error("opening waited for a compaction")
		}
		for range 3 { // the first time, with no write to set it off
			time.Sleep(time.Minute)
			if level0 := db.Metrics().Levels[0]; level0.Sublevels >= 4 {
				t.Fatalf("%d layers wait for a compaction", level0.Sublevels)
			}
			pileUp(db)
		}
	})
}

// slowTables takes a second over the next table once it is armed.
type slowTables struct {
	vfs.FS
	armed *atomic.Bool
}

func (s slowTables) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") && s.armed.Swap(false) {
		time.Sleep(time.Second)
	}
	return s.FS.Create(name, category)
}
