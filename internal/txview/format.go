package txview

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
)

// moment is t on the clock and from now.
func (v View) moment(t time.Time) string {
	return fmt.Sprintf("%s (%s)", t.In(v.Now.Location()).Format(dateLayout+" MST"), v.relative(t))
}

func (v View) relative(t time.Time) string {
	switch d := t.Sub(v.Now); {
	case d.Abs() < time.Second:
		return "now"
	case d > 0:
		return "in " + span(d.Truncate(time.Second))
	default:
		return span(-d.Truncate(time.Second)) + " ago"
	}
}

// span writes d with about as much precision as a person wants.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Minute:
		return d.Truncate(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(100 * time.Microsecond).String()
}

func compact(text json.RawMessage) string {
	var out bytes.Buffer
	if json.Compact(&out, text) != nil {
		return string(text)
	}
	return out.String()
}
