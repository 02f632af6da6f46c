package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/term"
)

func newTimeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "time",
		Short: "Read the cluster clock, check it, or bring it to a host without a node",
		Args:  txOperands(),
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newTimeNowCommand(), newTimeStatusCommand(), newTimeDaemonCommand())
	return cmd
}

// timeFlags say where to read the clock: from a node, or from this host's shared file.
type timeFlags struct {
	connection
	file string
	json bool
}

func (f *timeFlags) addTo(cmd *cobra.Command) {
	f.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&f.file, "file", "", "read this host's shared `FILE`, such as /run/tejime/clock, in place of asking a node")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON, for scripts")
}

// print shows value as JSON or as the rows of a table.
func (f *timeFlags) print(cmd *cobra.Command, value any, rows [][]term.Span) error {
	if !f.json {
		out := term.NewPrinter(cmd.OutOrStdout())
		out.Table("", rows)
		return out.Err()
	}
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", term.CleanJSON(text))
	}
	return err
}

func timeRow(name, value string) []term.Span {
	return []term.Span{term.Faint.Of(name), term.Plain.Of(value)}
}

// explainTimeError adds advice to a failed request, and makes it safe to print.
func explainTimeError(err error) error {
	text := err.Error()
	if advice := connectionAdvice(err); advice != "" {
		text += "; " + advice
	}
	return errors.New(term.Clean(text))
}
