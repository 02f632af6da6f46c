package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/server"
	"github.com/tejime/tejime/internal/telemetry"
)

func newServeCommand() *cobra.Command {
	config := server.DefaultConfig()
	var logFormat, logLevel string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a coordinator",
		Example: `  tejime serve
  tejime serve --data /var/lib/tejime --retention 720h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Logger, err = newServeLogger(cmd.ErrOrStderr(), logFormat, logLevel); err != nil {
				return exitError{exitUsage, err}
			}
			if config.Retention <= 0 || config.SnapshotHold <= 0 || config.Limits.Backlog < 1 || config.Limits.CallsPerHost < 1 {
				return exitError{exitUsage, errors.New("--retention, --snapshot-hold, --max-backlog and --max-calls-per-host must be positive")}
			}
			node, err := server.Start(cmd.Context(), config)
			if err != nil {
				return err
			}
			select {
			case err := <-node.Failed():
				return err
			case <-cmd.Context().Done():
				config.Logger.Info("stopping")
				node.Close()
				return nil
			}
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", config.Listen, "the `HOST:PORT` for the API and peers (TCP) and for time (UDP)")
	flags.StringVar(&config.Advertise, "advertise", "", "the `HOST:PORT` at which other nodes reach this one (default: --listen)")
	flags.StringVar(&config.Data, "data", config.Data, "the `DIR` for this node's files")
	flags.StringVar(&config.Store, "store", config.Store, "where the log is kept: embedded, raft or a postgres:// `URL`")
	flags.StringSliceVar(&config.Peers, "peers", nil, "with --store raft, the `HOST:PORT` of every node")
	flags.StringArrayVar(&config.Resources, "resource", nil, "a database for 2PC, as `NAME=URL`; repeat it for each")
	flags.DurationVar(&config.Retention, "retention", config.Retention, "how long a finished transaction is kept, and its id stays taken")
	flags.DurationVar(&config.SnapshotHold, "snapshot-hold", config.SnapshotHold, "the longest that a snapshot's reader can stall commits")
	flags.IntVar(&config.Limits.Backlog, "max-backlog", config.Limits.Backlog, "the most unfinished transactions on this node")
	flags.IntVar(&config.Limits.CallsPerHost, "max-calls-per-host", config.Limits.CallsPerHost, "the most calls in flight to one participant host")
	flags.StringVar(&config.SigningKey, "signing-key", "", "the `KEY` that signs calls to participants")
	flags.StringVar(&config.ClusterSecret, "cluster-secret", "", "the `SECRET` by which nodes and time daemons know each other")
	flags.DurationVar(&config.ClockMaxJump, "clock-max-jump", config.ClockMaxJump, "how far ahead of the stored time the wall clock may be at start")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	return cmd
}

func newServeLogger(w io.Writer, format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warn or error, not %q", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(telemetry.Throttle(slog.NewTextHandler(w, options))), nil
	case "json":
		return slog.New(telemetry.Throttle(slog.NewJSONHandler(w, options))), nil
	}
	return nil, fmt.Errorf("--log-format is text or json, not %q", format)
}
