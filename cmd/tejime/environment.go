package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// flagsFromEnvironment sets each flag that was not given from its TEJIME_
// variable. A repeatable flag takes values separated by white space.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "TEJIME_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		text := os.Getenv(name)
		if flag.Changed || text == "" || flag.Name == "help" {
			return
		}
		values := []string{text}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = strings.Fields(text)
		}
		for _, value := range values {
			if flags.Set(flag.Name, value) != nil {
				// The value may be a secret, so it is left out.
				errs = append(errs, exitError{exitUsage, fmt.Errorf("%s is not a valid %s", name, flag.Value.Type())})
			}
		}
	})
	return errors.Join(errs...)
}
