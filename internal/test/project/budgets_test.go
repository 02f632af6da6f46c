package project

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// These limits take too long to reach by requests, so their constants are read instead.
func TestNoBudgetIsTightened(t *testing.T) {
	for _, line := range released(t, "testdata/budgets.txt") {
		file, rest, _ := strings.Cut(line, " ")
		name, number, _ := strings.Cut(rest, ": ")
		source, err := os.ReadFile(root + "/" + file)
		if err != nil {
			t.Fatal(err)
		}
		declaration := regexp.MustCompile(`(?m)\b` + name + ` += ([\d_]+)$`).FindSubmatch(source)
		if declaration == nil {
			t.Fatalf("%s does not declare %s as a number; if it has moved, say where in testdata/budgets.txt", file, name)
		}
		if now := string(declaration[1]); integer(t, now) < integer(t, number) {
			t.Errorf("this was released, and must stay: %s (it is now %s)", line, now)
		}
	}
}

func integer(t *testing.T, literal string) int64 {
	n, err := strconv.ParseInt(literal, 0, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}
