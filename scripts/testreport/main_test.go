package main

import (
	"strings"
	"testing"
)

func TestSummarize(t *testing.T) {
	const (
		passes = `{"Action":"output","Package":"p","Test":"TestA","Output":"chatter\n"}
			{"Action":"pass","Package":"p","Test":"TestA"}
			{"Action":"output","Package":"p","Output":"ok  \tp\t0.1s\n"}
			{"Action":"skip","Package":"without/tests"}`
		says       = `{"Action":"output","Package":"q","Test":"TestB","Output":"the cause\n"}`
		skips      = says + `{"Action":"skip","Package":"q","Test":"TestB"}`
		fails      = says + `{"Action":"fail","Package":"q","Test":"TestB"}`
		timesOut   = says + `{"Action":"fail","Package":"q"}`
		doesntLink = `{"Action":"build-output","Output":"the cause\n"}{"Action":"build-fail"}`
	)
	for name, c := range map[string]struct {
		input    string
		ci, good bool
		shown    string
	}{
		"all pass":        {passes, true, true, "ok  \tp\t0.1s\n"},
		"a skip":          {passes + skips, false, true, "the cause"},
		"a skip in CI":    {passes + skips, true, false, "the cause"},
		"a failure":       {passes + fails, false, false, "the cause"},
		"a timeout":       {passes + timesOut, false, false, "the cause"},
		"a build failure": {passes + doesntLink, false, false, "the cause"},
		"no tests":        {"", false, false, ""},
		"cut short":       {passes + `{"Act`, false, false, ""},
	} {
		var out strings.Builder
		err := summarize(strings.NewReader(c.input), &out, c.ci)
		if (err == nil) != c.good || !strings.Contains(out.String(), c.shown) || strings.Contains(out.String(), "chatter") {
			t.Errorf("%s: %v, with the output:\n%s", name, err, &out)
		}
	}
}
