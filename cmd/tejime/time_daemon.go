package main

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/clock/daemon"
	"github.com/tejime/tejime/internal/textfile"
	"github.com/tejime/tejime/truetime"
)

func newTimeDaemonCommand() *cobra.Command {
	var config daemon.Config
	var secretFile string
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Publish cluster time on a host that runs no node",
		Long: `Publish cluster time on a host that runs no node.

The daemon finds the time primary among the servers, samples it over UDP on the
node's own port, and keeps the file DIR/clock for package truetime to read.`,
		Example: `  tejime time daemon --server node-1:7480,node-2:7480,node-3:7480 --cluster-secret-file /etc/tejime/secret`,
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Secret, err = timeDaemonSecret(config.Secret, secretFile)
			if err = errors.Join(err, config.Check()); err != nil {
				return exitError{exitUsage, err}
			}
			return daemon.Run(cmd.Context(), config, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&config.Servers, "server", []string{"127.0.0.1:7480"}, "a node's `HOST:PORT` or URL; give them all, repeated or with commas")
	flags.StringVar(&config.Dir, "dir", filepath.Dir(truetime.DefaultPath), "the `DIR` for the shared file")
	flags.StringVar(&config.Secret, "cluster-secret", "", "the nodes' `SECRET`; other users can see flags, so prefer the file or TEJIME_CLUSTER_SECRET")
	flags.StringVar(&secretFile, "cluster-secret-file", "", "a `FILE` that holds that secret")
	flags.StringVar(&config.MetricsListen, "metrics-listen", "", "serve /metrics on this `HOST:PORT`")
	return cmd
}

func timeDaemonSecret(secret, file string) (string, error) {
	if file == "" {
		return secret, nil
	}
	if secret != "" {
		return "", errors.New("both --cluster-secret (or TEJIME_CLUSTER_SECRET) and --cluster-secret-file are set; keep one")
	}
	text, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("--cluster-secret-file: %w", err)
	}
	if secret = strings.TrimSpace(string(text)); secret == "" {
		return "", fmt.Errorf("--cluster-secret-file: %s is empty", file)
	}
	return secret, nil
}
