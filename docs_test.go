package tejime_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestDocsShowOnlyCodeThatRuns(t *testing.T) {
	page, pageErr := os.ReadFile("docs/go.md")
	examples, examplesErr := os.ReadFile("example_test.go")
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(page, -1)
	if pageErr != nil || examplesErr != nil || len(blocks) == 0 {
		t.Fatalf("%d blocks: %v, %v", len(blocks), pageErr, examplesErr)
	}
	unindented := func(code []byte) string { return strings.Join(strings.Fields(string(code)), " ") }
	for _, block := range blocks {
		if !strings.Contains(unindented(examples), unindented(block[1])) {
			t.Errorf("example_test.go does not have:\n%s", block[1])
		}
	}
}
