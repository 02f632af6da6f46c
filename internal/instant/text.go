package instant

import (
	"fmt"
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
	return time.Unix(0, int64(i)).UTC().AppendFormat(make([]byte, 0, len(layout)), layout), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *Instant) UnmarshalText(text []byte) (err error) {
	*i, err = Parse(string(text))
	return err
}
