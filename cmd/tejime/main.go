// Tejime coordinates distributed transactions. Run "tejime help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/term"
)

// The exit codes are part of the command line's contract.
const (
	exitFailure = 1
	exitUsage   = 2
)

// An exitError ends the process with a code other than exitFailure.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return e.err.Error() }
func (e exitError) Unwrap() error { return e.err }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		for line := range strings.SplitSeq("tejime: "+err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, term.Clean(line))
		}
		if exit, ok := errors.AsType[exitError](err); ok {
			os.Exit(exit.code)
		}
		os.Exit(exitFailure)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tejime",
		Short: "Make work that spans services and databases end in one outcome",
		Long: `Tejime makes work that spans services and databases end in one outcome.

Every flag can also be set by a variable: --data is TEJIME_DATA.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{exitUsage, fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")}
	})
	root.AddCommand(
		newDemoCommand(),
		newServeCommand(),
		newTxCommand(),
		newResourceCommand(),
		newClusterCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newReconcileCommand(),
		newTimeCommand(),
		newSchemaCommand(),
		newRelayCommand(),
		newBenchCommand(),
		newSecretCommand(),
		newVersionCommand(),
	)
	return root
}
