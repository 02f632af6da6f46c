package console

import (
	"fmt"
	"html/template"
	"io/fs"
	"math"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/term"
)

// parseTemplates joins each page to the layout and the parts that pages share.
func parseTemplates() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"link": link, "span": span, "seconds": seconds, "count": count, "tone": tone, "words": words, "clean": clean,
	}).ParseFS(files, "templates/*.html"))
	names, _ := fs.Glob(files, "templates/pages/*.html") // the pattern is valid
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
}

// clean puts text on one line, and spells out what would hide or reorder some of
// it. Markup is kept out by the templates.
func clean(text string) string {
	isBreak := func(r rune) bool { return r == '\n' || r == '\r' || r == '\t' }
	return term.Clean(strings.Join(strings.FieldsFunc(text, isBreak), " "))
}

// link adds a query, given as names and values in turn, to a path. It leaves out
// the empty values.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Add(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// The present is the cluster time at which a page is drawn.
type present struct{ now time.Time }

func (p present) At(t time.Time) moment { return moment{t.UTC(), p.now} }
func (p present) Now() moment           { return p.At(p.now) }

// A moment is a time as seen from the present.
type moment struct{ at, now time.Time }

func (m moment) Exact() string { return m.at.Format("2006-01-02T15:04:05.000000000Z") }
func (m moment) Date() string  { return m.at.Format(time.DateTime + " MST") }

// Clock leaves out today's date.
func (m moment) Clock() string {
	if m.at.Format(time.DateOnly) == m.now.UTC().Format(time.DateOnly) {
		return m.at.Format("15:04:05.000")
	}
	return m.at.Format(time.DateTime + ".000")
}

func (m moment) Relative() string {
	switch ahead := m.at.Sub(m.now).Truncate(time.Second); {
	case ahead > 0:
		return "in " + span(ahead)
	case ahead < 0:
		return span(-ahead) + " ago"
	}
	return "now"
}

// span writes d with about as much precision as a person wants.
func span(d time.Duration) string {
	if d < 0 {
		return "−" + span(d.Abs())
	}
	if hours := int(d.Hours()); hours >= 24 {
		return fmt.Sprintf("%dd%dh", hours/24, hours%24)
	} else if hours > 0 {
		return fmt.Sprintf("%dh%dm", hours, int(d.Minutes())%60)
	}
	precision := time.Duration(1) // three digits below a minute
	for d >= 1000*precision {
		precision *= 10
	}
	if d >= time.Minute {
		precision = time.Second
	}
	return strings.Replace(d.Round(precision).String(), "m0s", "m", 1)
}

func seconds(s float64) string { return span(time.Duration(math.Round(s * float64(time.Second)))) }

// count writes "1 attempt" or "2 attempts".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// words turns one of the API's names, such as abort_decided, into words.
func words(name string) string { return strings.ReplaceAll(name, "_", " ") }

// tone names the colour of a status, an event or a finding.
func tone(word string) string {
	switch word {
	case "committed", "done", "ok", "commit", "commit_decided":
		return "good"
	case "aborted", "aborting", "refused", "undone", "rollback", "abort_decided", "purged", "restored", "warning":
		return "warn"
	case "failed", "attention", "contradicted", "unexplained", "unreachable", "misconfigured":
		return "bad"
	case "waiting", "skipped", "nothing", "began", "branch_added", "finished":
		return "quiet"
	}
	return "busy"
}

// percent is a length or a place in a drawing that stretches with the page.
type percent float64

func share[N ~int | ~int64 | ~float64](part, whole N) percent {
	if whole == 0 {
		return 0
	}
	return percent(100 * float64(part) / float64(whole))
}

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }
