package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/sqldialect"
)

func newSchemaCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "schema --dialect postgres|mysql|sqlite",
		Short: "Print the SQL for the tables that the libraries use",
		Long: `Print the SQL that creates every table that the Tejime libraries use.

Run it on each service's own database, or add it to your migrations. Running it
again does no harm. The coordinator itself needs none of these tables.`,
		Example: `  tejime schema --dialect postgres | psql "$DATABASE_URL"
  tejime schema --dialect mysql | mariadb shop
  tejime schema --dialect sqlite | sqlite3 shop.db`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return exitError{exitUsage, errors.New("schema takes no arguments; use --dialect postgres, mysql or sqlite")}
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if name == "" {
				return exitError{exitUsage, errors.New("say which database it is for: --dialect postgres, mysql or sqlite")}
			}
			dialect, err := sqldialect.Parse(name)
			if err != nil {
				return exitError{exitUsage, err}
			}
			script, err := sqldialect.Schema(dialect)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), script)
			return err
		},
	}
	cmd.Flags().StringVar(&name, "dialect", "", "postgres, mysql (also for MariaDB) or sqlite")
	return cmd
}
