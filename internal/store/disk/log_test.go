package disk

import (
	"bytes"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"
)

func TestNewLogHoldsWhatWasWrittenAndThenOnlyZeros(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := vfs.NewMem()
		file, _ := files.Create("1.log", vfs.WriteCategoryUnspecified)
		log := &newLog{File: file}
		var want []byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 2*logStride), 1, 6).Draw(t, "sizes") {
			want = append(want, bytes.Repeat([]byte{byte(i + 1)}, size)...)
			if n, err := log.Write(bytes.Clone(want[len(want)-size:])); n != size || err != nil {
				t.Fatalf("wrote %d of %d: %v", n, size, err)
			}
		}
		stored, _ := files.Open("1.log")
		got, err := io.ReadAll(stored)
		if err != nil || !bytes.Equal(bytes.TrimRight(got, "\x00"), want) || len(got) > len(want)+logStride {
			t.Fatalf("%d bytes are stored for %d written: %v", len(got), len(want), err)
		}
	})
}
