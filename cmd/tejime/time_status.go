package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tejime/tejime/internal/clock"
	"github.com/tejime/tejime/internal/term"
	"github.com/tejime/tejime/internal/wire"
)

func newTimeStatusCommand() *cobra.Command {
	flags := new(timeFlags)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a host's clock and whether its hardware is fit for it",
		Long: `Show a host's clock and whether its hardware is fit for it.

The exit code is 0 only if time is available. With --file the hardware checks
are of this host, and run even if the file does not exist yet.`,
		Example: `  tejime time status --server http://node-2:7480
  tejime time status --file /run/tejime/clock`,
		Args: txOperands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := flags.status(cmd.Context())
			if err == nil {
				err = flags.print(cmd, status, clockStatusRows(status))
			}
			if err == nil && !status.Available {
				return errors.New(term.Clean(status.Problem))
			}
			return err
		},
	}
	flags.addTo(cmd)
	_ = cmd.Flags().MarkHidden("retry-for") // each server is asked once
	return cmd
}

func (f *timeFlags) status(ctx context.Context) (wire.ClockStatus, error) {
	if f.file != "" {
		return clock.Inspect(f.file)
	}
	client, err := f.client() // only to check the flags: it has no call for this route
	if err != nil {
		return wire.ClockStatus{}, err
	}
	client.Close()
	for _, server := range f.servers {
		var status wire.ClockStatus
		if status, err = f.statusFromNode(ctx, server); err == nil {
			return status, nil
		}
	}
	return wire.ClockStatus{}, explainTimeError(err)
}

func (f *timeFlags) statusFromNode(ctx context.Context, server string) (status wire.ClockStatus, err error) {
	token, tokenErr := f.bearerToken()
	client, clientErr := f.httpClient()
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	request, requestErr := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(server, "/")+"/v1/time/status", nil)
	if err := errors.Join(tokenErr, clientErr, requestErr); err != nil {
		return status, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client.Timeout = 10 * time.Second
	response, err := client.Do(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return status, fmt.Errorf("%s answered %s; check --server and the token", request.URL.Redacted(), response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&status); err != nil {
		return status, fmt.Errorf("%s does not answer as a Tejime node does: %w", request.URL.Redacted(), err)
	}
	return status, nil
}

func clockStatusRows(s wire.ClockStatus) [][]term.Span {
	seconds := func(value float64) string { return time.Duration(value * 1e9).Round(100 * time.Nanosecond).String() }
	rows := [][]term.Span{{term.Faint.Of("time"), term.Red.Of("unavailable")}}
	if s.Available {
		rows = [][]term.Span{
			{term.Faint.Of("time"), term.Green.Of("available")},
			timeRow("earliest", s.Earliest.String()),
			timeRow("latest", s.Latest.String()),
			timeRow("epsilon", seconds(s.EpsilonSeconds)),
			timeRow("ahead of wall clock", seconds(s.WallOffsetSeconds)),
		}
	}
	rows = append(rows, timeRow("epoch", fmt.Sprint(s.Epoch)))
	if s.Role != "" {
		rows = append(rows, timeRow("role", s.Role))
	}
	if s.Primary != "" {
		rows = append(rows, timeRow("primary", s.Primary))
	}
	if s.RoundTripSeconds > 0 {
		rows = append(rows, timeRow("round trip", seconds(s.RoundTripSeconds)))
	}
	for _, kind := range slices.Sorted(maps.Keys(s.Violations)) {
		rows = append(rows, []term.Span{term.Faint.Of("violations"), term.Yellow.Sprintf("%s: %d", kind, s.Violations[kind])})
	}
	for _, check := range s.Checks {
		verdict := term.Plain.Of("ok: " + check.Detail)
		if !check.OK {
			verdict = term.Yellow.Of("warning: " + check.Detail)
		}
		rows = append(rows, []term.Span{term.Faint.Of(check.Name), verdict})
	}
	return rows
}
