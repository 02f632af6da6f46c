package sqldialect

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxNameBytes is the width of the columns that hold a user's keys and topics.
const MaxNameBytes = 255

// CheckName refuses text that some dialect would reject or cut short in such a
// column. The error calls it kind.
func CheckName(kind, name string) error {
	if name == "" || len(name) > MaxNameBytes || !utf8.ValidString(name) || strings.Contains(name, "\x00") {
		return fmt.Errorf("the %s %.40q must be 1 to %d bytes of UTF-8 without NUL", kind, name, MaxNameBytes)
	}
	return nil
}
