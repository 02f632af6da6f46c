// Package config fills in the flags that a command line left out: from TEJIME_
// variables, and then from a YAML file. It remembers where each value came from,
// so that an error can point there. No error of it shows a value.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tejime/tejime/internal/textfile"
)

// The annotations of a flag.
const (
	originsKey = "origins" // one for each value that was not on the command line
	twinKey    = "twin"    // the flag that gives the same setting in another way
)

// Variable returns the name of a flag's variable.
func Variable(flag string) string {
	return "TEJIME_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FromEnvironment sets each flag that was not given from its variable. A
// repeatable flag takes values separated by white space.
func FromEnvironment(flags *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	for _, flag := range open(flags) {
		name := Variable(flag.Name)
		text := getenv(name)
		if text == "" {
			continue
		}
		values := []string{text}
		if repeatable(flag) {
			values = strings.Fields(text)
		}
		for _, value := range values {
			errs = append(errs, set(flag, value, name))
		}
	}
	return errors.Join(errs...)
}

// open returns the flags that nothing has set so far.
func open(flags *pflag.FlagSet) (unset []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && given(flags, flag.Name) == nil {
			unset = append(unset, flag)
		}
	})
	return unset
}

// given returns the flag or its twin, whichever has been set.
func given(flags *pflag.FlagSet, name string) *pflag.Flag {
	flag := flags.Lookup(name)
	if flag == nil || flag.Changed {
		return flag
	}
	if twin := flag.Annotations[twinKey]; twin != nil && flags.Changed(twin[0]) {
		return flags.Lookup(twin[0])
	}
	return nil
}

func repeatable(flag *pflag.Flag) bool {
	_, is := flag.Value.(pflag.SliceValue)
	return is
}

func set(flag *pflag.Flag, value, origin string) error {
	if flag.Value.Set(value) != nil {
		return fmt.Errorf("%s: write %s", origin, example(flag.Value.Type()))
	}
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Changed, flag.Annotations[originsKey] = true, append(flag.Annotations[originsKey], origin)
	return nil
}

func example(kind string) string {
	switch kind {
	case "duration":
		return "a duration with a unit of ms, s, m or h, such as 30s or 168h"
	case "int":
		return "a whole number, such as 1000"
	case "bool":
		return "true or false"
	case "stringSlice":
		return "values with commas between them, and no quotes"
	}
	return "a valid " + kind
}

// Blame puts before err the place where a setting was given.
func Blame(flags *pflag.FlagSet, name string, err error) error { return blame(flags, name, 0, err) }

func blame(flags *pflag.FlagSet, name string, index int, err error) error {
	origin := "--" + name
	if flag := given(flags, name); flag != nil {
		origin = "--" + flag.Name
		if origins := flag.Annotations[originsKey]; index < len(origins) {
			origin = origins[index]
		}
	}
	return fmt.Errorf("%s: %w", origin, err)
}

// Each passes the values of a string array flag to use, and blames the first
// that it refuses. Parsing them in the flag would have pflag show them.
func Each(flags *pflag.FlagSet, name string, use func(string) error) error {
	for i, value := range flags.Lookup(name).Value.(pflag.SliceValue).GetSlice() {
		if err := use(value); err != nil {
			return blame(flags, name, i, err)
		}
	}
	return nil
}

// AddSecret defines the flags NAME and NAME-file, for [Secret] to read.
func AddSecret(flags *pflag.FlagSet, name, usage string) {
	file := name + "-file"
	flags.String(name, "", usage)
	flags.String(file, "", "a `FILE` that holds --"+name+", since other users can see flags")
	flags.Lookup(name).Annotations = map[string][]string{twinKey: {file}}
	flags.Lookup(file).Annotations = map[string][]string{twinKey: {name}}
}

// Secret returns what was given for either flag of [AddSecret].
func Secret(flags *pflag.FlagSet, name string) (string, error) {
	secret, file := flags.Lookup(name).Value.String(), flags.Lookup(name+"-file").Value.String()
	switch {
	case file == "":
		return secret, nil
	case secret != "":
		return "", Blame(flags, name, fmt.Errorf("%s-file is set too; keep one", name))
	}
	secret, err := readSecret(file)
	if err != nil {
		return "", Blame(flags, name+"-file", err)
	}
	return secret, nil
}

func readSecret(path string) (string, error) {
	text, err := textfile.Read(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read %s: %w", harmless(filepath.Base(path), path), failure.Err)
	}
	secret := strings.TrimSpace(string(text))
	if err == nil && (secret == "" || strings.Contains(secret, "\n")) {
		return "", fmt.Errorf("%s must hold one line, with the value and nothing else", path)
	}
	return secret, err
}

// harmless returns shown, unless name looks like a secret in the wrong place.
func harmless(name, shown string) string {
	if len(name) >= 16 && strings.ContainsAny(name, "0123456789@") || len(name) > 64 {
		return "(not shown)"
	}
	return shown
}
