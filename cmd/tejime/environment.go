package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/tejime/tejime/internal/config"
)

// flagsFromEnvironment sets each flag that was not given from its TEJIME_ variable.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	if err := config.FromEnvironment(flags, os.Getenv); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}
