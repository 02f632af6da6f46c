package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/tejime/tejime/internal/textfile"
)

// A Section is a key of the file that has a structure of its own.
type Section struct {
	// Flag, if any, gives the same setting, and replaces the section when it is set.
	Flag string
	Read func(Value) error
}

// FromFile sets each flag that is still open from the key of its name, and
// passes the other keys to their sections.
func FromFile(flags *pflag.FlagSet, path string, sections map[string]Section, getenv func(string) string) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	root, err := parse(path, text)
	if err != nil || root == nil {
		return err
	}
	known, unset := slices.Collect(maps.Keys(sections)), open(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && flag.Name != "config" {
			known = append(known, flag.Name)
		}
	})
	slices.Sort(known)
	entries, err := Value{file: &file{path, getenv}, node: root, line: root.Line}.entriesAmong(known)
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range entries {
		section, isSection := sections[entry.Key]
		flag := flags.Lookup(cmp.Or(section.Flag, entry.Key))
		switch {
		case flag != nil && !slices.Contains(unset, flag):
		case isSection:
			errs = append(errs, section.Read(entry.Value))
		default:
			errs = append(errs, entry.Value.fill(flag))
		}
	}
	return errors.Join(errs...)
}

func (v Value) fill(flag *pflag.Flag) error {
	values := []Value{v}
	if repeatable(flag) {
		values = v.Items()
	}
	for _, value := range values {
		text, err := value.Text()
		if err != nil {
			return err
		}
		if kind, _ := pflag.UnquoteUsage(flag); kind == "FILE" || kind == "DIR" {
			text = v.file.beside(text)
		}
		if err := set(flag, text, value.origin()); err != nil {
			return err
		}
	}
	return nil
}

// parse returns nil for a file with nothing in it.
func parse(path string, text []byte) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(path, text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf(`%s:%d: a second document starts here; remove the "---" line`, path, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func syntaxError(path string, text []byte, err error) error {
	if i := bytes.IndexAny(text, "\u00a0\u3000"); i >= 0 { // they come with text that is pasted in
		return fmt.Errorf("%s:%d: this line has a no-break or full-width space; type a plain one", path, 1+bytes.Count(text[:i], []byte("\n")))
	}
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(problem, "anchor") { // it would quote the value
		return fmt.Errorf(`%s: a value starts with "*" or "&", which YAML takes for a reference; put it in quotes`, path)
	}
	line := "1" // which the parser leaves out
	if rest, numbered := strings.CutPrefix(problem, "line "); numbered {
		line, problem, _ = strings.Cut(rest, ": ")
	}
	return fmt.Errorf(`%s:%s: this is not YAML (%s); at or after this line, indent with spaces, and put values that have ": ", "*" or "\" in 'single quotes'`,
		path, line, problem)
}

// nearest returns the known key that was most likely meant, or "".
func nearest(key string, known []string) (best string) {
	key = strings.ReplaceAll(strings.ToLower(key[:min(len(key), 64)]), "_", "-")
	least := len(key)/3 + 2
	for _, candidate := range known {
		if d := distance(key, candidate); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the edits between two strings.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
