package instant

import (
	"fmt"
	"strconv"
	"time"
)

// Parse reads an RFC 3339 timestamp with any offset and precision.
func Parse(s string) (Instant, error) {
	t, err := time.Parse(time.RFC3339Nano, s)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not an RFC 3339 time such as 2026-01-02T15:04:05Z", s)
	}
	// Outside these years a count of nanoseconds is negative or overflows.
	if year := t.UTC().Year(); year < 1970 || year > 2261 {
		return 0, fmt.Errorf("%.40q is outside the years 1970 to 2261", s)
	}
	return Instant(t.UnixNano()), nil
}

// MarshalText implements encoding.TextMarshaler.
func (i Instant) MarshalText() ([]byte, error) {
	return i.appendText(make([]byte, 0, textBytes)), nil
}

const textBytes = len("2006-01-02T15:04:05.000000000Z")

// appendText always writes nine decimals, so that the texts sort as the instants
// do. It adds them itself, since package time is quick only at its own layouts.
func (i Instant) appendText(text []byte) []byte {
	t := time.Unix(0, int64(i)).UTC()
	text = t.AppendFormat(text, time.RFC3339)
	point := len(text) - len("Z")
	text = strconv.AppendInt(text[:point], 1e9+int64(t.Nanosecond()), 10)
	text[point] = '.' // over the 1 that kept the leading zeros
	return append(text, 'Z')
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Instant) UnmarshalText(text []byte) (err error) {
	*i, err = Parse(string(text))
	return err
}
