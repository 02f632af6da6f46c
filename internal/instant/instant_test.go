package instant_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tejime/tejime/internal/instant"
)

func TestTextHasNineDecimalsAndReadsBack(t *testing.T) {
	last := time.Date(2261, 12, 31, 23, 59, 59, 0, time.UTC).UnixNano()
	rapid.Check(t, func(t *rapid.T) {
		i := instant.Instant(rapid.Int64Range(0, last).Draw(t, "nanoseconds"))
		want := time.Unix(0, int64(i)).UTC().Format("2006-01-02T15:04:05.000000000Z")
		text, _ := i.MarshalText()
		if parsed, err := instant.Parse(i.String()); string(text) != want || i.String() != want || parsed != i {
			t.Fatalf("%s and %s, want %s; read back as %d, %v", text, i, want, parsed, err)
		}
	})
}
