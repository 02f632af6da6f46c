// Package textfile reads text as editors and shells save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds a file, so that naming the wrong one fails quickly.
const MaxBytes = 8 << 20

// Read returns the named file as UTF-8 with "\n" line ends and no byte order
// mark. The file may be UTF-8, or UTF-16 with a byte order mark.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadFrom(path, file)
}

// ReadFrom is [Read] for a stream, which errors call name.
func ReadFrom(name string, r io.Reader) ([]byte, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; is it the right file?", name, MaxBytes>>20)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", name, number)
		}
	}
	return text, nil
}
