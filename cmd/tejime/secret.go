package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/access"
)

func newSecretCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "secret",
		Short:   "Print a new random secret, for a token, a signing key or a cluster",
		Example: `  (umask 077; tejime secret > signing.key)`,
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), access.NewSecret())
			return err
		},
	}
}
