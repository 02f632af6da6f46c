package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker for a release. Otherwise Go's own record serves.
var version string

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			shown := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if build, ok := debug.ReadBuildInfo(); ok {
				shown.Version = cmp.Or(version, build.Main.Version)
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(shown)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "tejime", shown.Version, shown.Go, shown.Platform)
			return err
		},
	}
	addJSONFlag(cmd.Flags(), &asJSON)
	return cmd
}
