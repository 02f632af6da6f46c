package truetime_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestManualShowsTheTestedExample(t *testing.T) {
	read := func(path string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(content), "\r\n", "\n")
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/clock.md"), -1)
	if len(blocks) == 0 {
		t.Error("docs/clock.md has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(read("example_test.go"), block[1]) {
			t.Errorf("this is not in example_test.go:\n%s", block[1])
		}
	}
}
