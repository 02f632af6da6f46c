package textfile_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/tejime/tejime/internal/textfile"
)

func TestEveryEncodingReadsTheSame(t *testing.T) {
	const want = "id: 手締め🎉\nn: 1\n"
	for _, form := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			saved, err := form.NewEncoder().String(strings.ReplaceAll(want, "\n", lineEnd))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := textfile.ReadFrom("f", strings.NewReader(saved)); err != nil || string(got) != want {
				t.Errorf("%v with %q: got %q, %v", form, lineEnd, got, err)
			}
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for saved, want := range map[string]string{
		"a\ncaf\xe9\n":                           "f:2: this is not UTF-8",
		"i\x00d\x00:\x00":                        "f:1: this is not UTF-8",
		strings.Repeat("a", textfile.MaxBytes+1): "f is larger than 8 MiB",
	} {
		if _, err := textfile.ReadFrom("f", strings.NewReader(saved)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", saved, err, want)
		}
	}
}
