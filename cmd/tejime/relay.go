package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tejime/tejime/internal/dburl"
	"github.com/tejime/tejime/internal/relay"
)

func newRelayCommand() *cobra.Command {
	var config relay.Config
	var metricsAddress string
	cmd := &cobra.Command{
		Use:   "relay --source DATABASE-URL --sink URL",
		Short: "Deliver the events in a database's outbox",
		Long: `Deliver the events in a database's outbox: at least once, and in order per key.

Sinks:
  http://HOST/PATH                 a webhook, in CloudEvents binary mode
  tejime://HOST:PORT               the coordinator, to start transactions
  nats://HOST:PORT                 NATS JetStream
  amqp://HOST/VHOST?exchange=NAME  RabbitMQ
  kafka://HOST:PORT                Kafka
With TLS they begin https, tejime+https, nats+tls, amqps and kafka+tls.

Further relays on the same database stand by, and take over when this one stops.`,
		Example: `  tejime relay --source sqlite:shop.db --sink http://127.0.0.1:8080/events
  TEJIME_SOURCE=postgres://shop@db/shop tejime relay --sink nats://nats:4222 --coordinator tejime://tejime:7480`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return exitError{exitUsage, fmt.Errorf("relay has the commands list, replay and drop, not %.20q", dburl.Redact(args[0]))}
			}
			if config.Source == "" || config.Sink == "" {
				return exitError{exitUsage, errors.New(`give both --source and --sink; see "tejime relay --help"`)}
			}
			config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			if metricsAddress != "" {
				registry := prometheus.NewRegistry()
				server, err := serveRelayMetrics(metricsAddress, registry)
				if err != nil {
					return err
				}
				defer server.Close()
				config.Registerer = registry
			}
			return relay.Run(cmd.Context(), config)
		},
	}
	cmd.PersistentFlags().StringVar(&config.Source, "source", "", "`URL` of the database: postgres://..., mysql://... or sqlite:FILE")
	addRelayFlags(cmd.Flags(), &config)
	cmd.Flags().StringVar(&metricsAddress, "metrics-listen", "", "serve /metrics and /healthz on this `HOST:PORT`")
	cmd.AddCommand(newRelayListCommand(&config.Source), newRelayReplayCommand(&config.Source), newRelayDropCommand(&config.Source))
	return cmd
}

func addRelayFlags(flags *pflag.FlagSet, c *relay.Config) {
	flags.SortFlags = false
	flags.StringVar(&c.Sink, "sink", "", "`URL` that events go to")
	flags.StringVar(&c.Token, "sink-token", "", "bearer `token` for a webhook or tejime:// sink")
	flags.StringVar(&c.SigningKey, "signing-key", "", "`secret` that signs webhooks, of 16 bytes or more")
	flags.StringVar(&c.Coordinator, "coordinator", "", "tejime:// `URL` for the events that start transactions, if --sink is for the rest")
	flags.StringVar(&c.CoordinatorToken, "coordinator-token", "", "bearer `token` for --coordinator")
	flags.StringVar(&c.EventSource, "event-source", relay.DefaultEventSource, "CloudEvents source of every event, a `URI`")
	flags.IntVar(&c.Concurrency, "concurrency", relay.DefaultConcurrency, "most events in flight to a sink")
	flags.DurationVar(&c.SendTimeout, "send-timeout", relay.DefaultSendTimeout, "how long to wait for an acknowledgement")
	flags.DurationVar(&c.RetryInitial, "retry-initial", relay.DefaultRetryInitial, "first wait of a failed event")
	flags.DurationVar(&c.RetryMax, "retry-max", relay.DefaultRetryMax, "longest wait of a failed event")
	flags.IntVar(&c.ParkAfter, "park-after", relay.DefaultParkAfter, "failures of its own making that park an event")
	flags.DurationVar(&c.Poll, "poll", relay.DefaultPoll, "how often an idle relay looks for events")
	flags.DurationVar(&c.Lease, "lease", relay.DefaultLease, "how long a silent relay is waited for before another takes over")
}

func serveRelayMetrics(address string, registry *prometheus.Registry) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close
	return server, nil
}
