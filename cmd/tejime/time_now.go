package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/term"
	"github.com/tejime/tejime/internal/wire"
	"github.com/tejime/tejime/truetime"
)

func newTimeNowCommand() *cobra.Command {
	flags := new(timeFlags)
	cmd := &cobra.Command{
		Use:   "now",
		Short: "Print an interval that contains cluster time",
		Example: `  tejime time now
  tejime time now --file /run/tejime/clock --json`,
		Args: txOperands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			read := flags.nowFromNode
			if flags.file != "" {
				read = flags.nowFromFile
			}
			now, err := read(cmd.Context())
			if err != nil {
				return err
			}
			reply := wire.Time{Earliest: instant.Of(now.Earliest), Latest: instant.Of(now.Latest)}
			return flags.print(cmd, reply, [][]term.Span{
				timeRow("earliest", reply.Earliest.String()),
				timeRow("latest", reply.Latest.String()),
				timeRow("epsilon", now.Epsilon().String()),
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (f *timeFlags) nowFromNode(ctx context.Context) (truetime.Interval, error) {
	client, err := f.client()
	if err != nil {
		return truetime.Interval{}, err
	}
	defer client.Close()
	now, err := client.Time(ctx)
	if err != nil {
		return truetime.Interval{}, explainTimeError(err)
	}
	return truetime.Interval{Earliest: now.Earliest, Latest: now.Latest}, nil
}

func (f *timeFlags) nowFromFile(context.Context) (truetime.Interval, error) {
	clock, err := truetime.Open(f.file)
	if err != nil {
		return truetime.Interval{}, err
	}
	return clock.Now()
}
