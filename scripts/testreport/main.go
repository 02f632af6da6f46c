// Testreport reads "go test -json" and prints what plain "go test" would, and
// then the skipped tests, which that passes over in silence. It exits 1 if a
// test failed or none ran, or if one was skipped while the variable CI is set.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

func main() {
	if err := summarize(os.Stdin, os.Stdout, os.Getenv("CI") != ""); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

// An event is one line of the input; see "go doc test2json".
type event struct{ Action, Package, Test, Output string }

type report struct {
	out io.Writer
	// running holds the output of the tests that have not ended, by package and name.
	running        map[string]map[string][]byte
	passed, failed int
	skipped        []string
}

func summarize(in io.Reader, out io.Writer, forbidSkips bool) error {
	r := report{out: out, running: make(map[string]map[string][]byte)}
	for events := json.NewDecoder(in); ; {
		var e event
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			return r.conclude(forbidSkips)
		} else if err != nil {
			return fmt.Errorf("read the output of go test -json: %w", err)
		}
		if e.Action == "fail" || e.Action == "build-fail" {
			r.failed++
		}
		if e.Test == "" {
			r.packageEvent(e)
		} else {
			r.testEvent(e)
		}
	}
}

func (r *report) packageEvent(e event) {
	if strings.HasPrefix(e.Output, "FAIL") || e.Action == "fail" {
		// After a crash or a timeout, the cause is with a test that never ended.
		for _, name := range slices.Sorted(maps.Keys(r.running[e.Package])) {
			fmt.Fprintf(r.out, "--- UNFINISHED: %s\n%s", name, r.running[e.Package][name])
		}
		delete(r.running, e.Package)
	}
	if e.Output != "PASS\n" {
		fmt.Fprint(r.out, e.Output)
	}
}

func (r *report) testEvent(e event) {
	if r.running[e.Package] == nil {
		r.running[e.Package] = make(map[string][]byte)
	}
	tests := r.running[e.Package]
	switch e.Action {
	case "pass":
		r.passed++
	case "fail":
		fmt.Fprintf(r.out, "%s", tests[e.Test])
	case "skip":
		r.skipped = append(r.skipped, fmt.Sprintf("%s\n%s", e.Package, tests[e.Test]))
	default:
		if !strings.HasPrefix(e.Output, "=== ") {
			tests[e.Test] = append(tests[e.Test], e.Output...)
		}
		return
	}
	delete(tests, e.Test)
}

func (r *report) conclude(forbidSkips bool) error {
	if len(r.skipped) > 0 {
		fmt.Fprintf(r.out, "\n########## %d SKIPPED, NOT PASSED ##########\n%s", len(r.skipped), strings.Join(r.skipped, ""))
	}
	switch {
	case r.failed > 0:
		return errors.New("some tests failed")
	case r.passed == 0:
		return errors.New("no test ran")
	case forbidSkips && len(r.skipped) > 0:
		return errors.New("in CI no test may be skipped")
	}
	fmt.Fprintf(r.out, "%d tests and subtests passed, %d skipped\n", r.passed, len(r.skipped))
	return nil
}
