//go:build linux || darwin

package shm

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/tejime/tejime/internal/clock/bound"
	"github.com/tejime/tejime/internal/instant"
)

// numbered gives each field its own function of i, so that a mixture shows.
func numbered(i uint64) bound.Snapshot {
	n := int64(i)
	return bound.Snapshot{
		Identity: bound.Identity{Boot: i, VM: i + 1, Slept: time.Duration(n + 2)},
		Cluster:  i + 3, Epoch: i + 4, Count: time.Duration(n + 5),
		Lo: instant.Instant(n + 6), Hi: instant.Instant(n + 7), Ceiling: instant.Instant(n + 8),
		Slope: (n + 9) % 1000, Firm: time.Duration(n + 10),
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func create(t testing.TB, path string) *Writer {
	w := must(Create(path))(t)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func load(t *testing.T, r *Reader) (s bound.Snapshot) {
	t.Helper()
	if err := r.Load(&s); err != nil {
		t.Fatal(err)
	}
	return s
}

func fileWith(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "clock")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// published is a file's bytes after one snapshot.
func published(t testing.TB) []byte {
	path := fileWith(t, nil)
	create(t, path).Store(numbered(100))
	return must(os.ReadFile(path))(t)
}

func TestLayoutIsAsDocumented(t *testing.T) {
	content := published(t)
	word := func(offset uint64) uint64 { return binary.NativeEndian.Uint64(content[offset:]) }
	if len(content) != 4096 || word(0) != binary.LittleEndian.Uint64([]byte("TEJIMECK")) || word(8) != 1 {
		t.Fatalf("%d bytes, starting %q", len(content), content[:16])
	}
	slot := 128 + 128*(word(24)%2)
	for i := range uint64(11) {
		if got := word(slot + 8*i); got != 100+i {
			t.Errorf("word %d of the slot is %d", i, got)
		}
	}
}

func TestReadersNeverSeeAMixture(t *testing.T) {
	const last = 200_000
	path := fileWith(t, nil)
	w := create(t, path)
	w.Store(numbered(0))
	var readers sync.WaitGroup
	for range 2 {
		r := must(Open(path))(t)
		readers.Go(func() {
			var s bound.Snapshot
			for seen := uint64(0); seen < last; {
				if r.Load(&s) != nil {
					continue // this writer, unlike a real one, can outrun a reader
				}
				if s != numbered(s.Identity.Boot) || s.Identity.Boot < seen {
					t.Errorf("after %d came %+v", seen, s)
					return
				}
				seen = s.Identity.Boot
			}
		})
	}
	for i := range uint64(last + 1) {
		w.Store(numbered(i))
	}
	readers.Wait()
}

func TestWriterThatDiesHalfwayHarmsNobody(t *testing.T) {
	path := fileWith(t, nil)
	w := create(t, path)
	w.Store(numbered(1))
	w.page.slots[(w.page.sequence.Load()+1)%2].lo.Store(-1)
	r := must(Open(path))(t)
	if _, err := Create(path); err == nil || !strings.Contains(err.Error(), "another Tejime") {
		t.Fatalf("a second writer got %v", err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	next := create(t, path)
	if load(t, r) != numbered(1) || load(t, next.Reader) != numbered(1) {
		t.Error("the last whole snapshot was lost")
	}
	if next.Store(numbered(2)); load(t, r) != numbered(2) {
		t.Error("the reader does not follow the next writer")
	}
}

func TestCopyOfAFileStartsEmpty(t *testing.T) {
	if s := load(t, create(t, fileWith(t, published(t))).Reader); s.Epoch != 0 {
		t.Errorf("the copy's writer inherits %+v", s)
	}
}

func TestForeignFilesAreRefusedAndLeftAlone(t *testing.T) {
	newer := published(t)
	binary.NativeEndian.PutUint64(newer[8:], 2)
	for content, want := range map[string]string{
		"notes":                       "not a Tejime clock file",
		strings.Repeat("notes", 2000): "not a Tejime clock file",
		string(newer):                 "layout version 2",
	} {
		path := fileWith(t, []byte(content))
		_, writeErr := Create(path)
		_, readErr := Open(path)
		for _, err := range []error{writeErr, readErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		if string(must(os.ReadFile(path))(t)) != content {
			t.Error("the file was changed")
		}
	}
}

func TestFileOfZerosIsFormatted(t *testing.T) {
	path := fileWith(t, make([]byte, fileBytes))
	create(t, path).Store(numbered(1))
	if load(t, must(Open(path))(t)) != numbered(1) {
		t.Error("the snapshot did not arrive")
	}
}

func FuzzPage(f *testing.F) {
	f.Add(published(f)[:384], int64(105))
	f.Add([]byte("TEJIMECK"), int64(0))
	f.Fuzz(func(t *testing.T, head []byte, count int64) {
		page := new(Page)
		copy(unsafe.Slice((*byte)(unsafe.Pointer(page)), unsafe.Sizeof(*page)), head)
		var s bound.Snapshot
		if page.checkHeader() != nil || page.Load(&s) != nil {
			return
		}
		now, err := s.Now(bound.Reading{Count: time.Duration(count), Identity: s.Identity})
		if err == nil && (now.Earliest >= now.Latest || now.Latest >= s.Ceiling || now.Latest < s.Hi) {
			t.Errorf("%+v gives %d at %d", s, now, count)
		}
	})
}
