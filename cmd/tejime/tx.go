package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/internal/term"
	"github.com/tejime/tejime/internal/txview"
)

// The exit codes that the tx commands add.
const (
	exitAborted    = 3
	exitUnknown    = 4
	exitNotApplied = 5
	exitNotFound   = 6
	exitConflict   = 7
)

// txFlags are the flags that every tx command has.
type txFlags struct {
	connection
	json bool
}

func newTxCommand() *cobra.Command {
	flags := new(txFlags)
	cmd := &cobra.Command{
		Use:   "tx",
		Short: "Submit, find, inspect and unblock transactions",
		Long: `Submit, find, inspect and unblock transactions.

Exit codes:
  0  done
  1  failed; no transaction was changed, or the message says which were
  2  wrong arguments, flags or file
  3  the transaction aborted (submit --wait)
  4  outcome unknown: the request may have taken effect, and is safe to repeat
  5  it commits, but not every branch has applied that yet (submit --wait)
  6  no such transaction: never seen, or past retention
  7  not possible in this state, or the id belongs to a different request`,
		Example: `  tejime tx list --attention
  tejime tx show order-1042
  tejime tx retry order-1042`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return txUsageError(cmd, "there is no command %q", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags.addFlags(cmd.PersistentFlags())
	cmd.PersistentFlags().BoolVar(&flags.json, "json", false, "print JSON, for scripts")
	cmd.AddCommand(
		newTxSubmitCommand(flags), newTxListCommand(flags), newTxShowCommand(flags),
		newTxRetryCommand(flags), newTxAbortCommand(flags), newTxResolveCommand(flags),
	)
	return cmd
}

// A txRun is one run of a tx command.
type txRun struct {
	cmd    *cobra.Command
	client *tejime.Client
	json   bool
	out    *term.Printer
	aside  *term.Printer // standard error: questions, progress and hints
}

// run adapts the body of a tx command to cobra.
func (f *txFlags) run(body func(ctx context.Context, r *txRun, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := f.client()
		if err != nil {
			return err
		}
		r := &txRun{cmd: cmd, client: client, json: f.json, out: term.NewPrinter(cmd.OutOrStdout()), aside: term.NewPrinter(cmd.ErrOrStderr())}
		if err := body(cmd.Context(), r, args); err != nil {
			return explainTxError(err)
		}
		return r.out.Err()
	}
}

// explainTxError gives err its exit code and advice, and makes it safe to print.
func explainTxError(err error) error {
	text := err.Error()
	if advice := connectionAdvice(err); advice != "" {
		text += "; " + advice
	}
	return exitError{txExitCode(err), errors.New(term.Clean(text))}
}

func txExitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	refusal, refused := errors.AsType[*tejime.APIError](err)
	switch {
	case errors.Is(err, tejime.ErrAborted):
		return exitAborted
	case errors.Is(err, tejime.ErrNotApplied):
		return exitNotApplied
	case errors.Is(err, tejime.ErrOutcomeUnknown):
		return exitUnknown
	case errors.Is(err, tejime.ErrNotFound):
		return exitNotFound
	case errors.Is(err, tejime.ErrConflict), errors.Is(err, tejime.ErrIDReused):
		return exitConflict
	case refused && (refusal.Code == tejime.CodeMalformed || refusal.Code == tejime.CodeTooLarge):
		return exitUsage
	}
	return exitFailure
}

func txUsageError(cmd *cobra.Command, format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf("%s; see %q", fmt.Sprintf(format, args...), cmd.CommandPath()+" --help")}
}

// txOperands requires exactly the named arguments.
func txOperands(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return txUsageError(cmd, "%s is missing", names[len(args)])
		case len(args) > len(names):
			return txUsageError(cmd, "the argument %q is one too many", args[len(names)])
		}
		return nil
	}
}

// view returns a view of the present on standard output.
func (r *txRun) view() txview.View {
	v := txview.View{Out: r.out, Now: time.Now()}
	if servers, _ := r.cmd.Flags().GetStringSlice("server"); r.cmd.Flags().Changed("server") {
		v.Flags = []string{"--server", strings.Join(servers, ",")}
	}
	for _, name := range []string{"token-file", "ca-file", "cert-file", "key-file"} {
		if path, _ := r.cmd.Flags().GetString(name); path != "" {
			v.Flags = append(v.Flags, "--"+name, path)
		}
	}
	return v
}

// printJSON prints value on one line.
func (r *txRun) printJSON(value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := r.cmd.OutOrStdout().Write(term.CleanJSON(text.Bytes()))
	return err
}

// report prints the state in which a command left t.
func (r *txRun) report(t *tejime.Transaction) error {
	if r.json {
		return r.printJSON(t.Raw)
	}
	v := r.view()
	v.Headline(t)
	v.Branches(t)
	if !t.Status.Finished() {
		r.aside.Line(term.Faint.Of("To follow it: "), term.Cyan.Of(v.Command("show", []string{t.ID}, "--watch")))
	}
	return nil
}
