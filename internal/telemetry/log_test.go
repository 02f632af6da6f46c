package telemetry_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tejime/tejime/internal/telemetry"
)

func TestFloodOfOneMessageIsCountedNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		logger := slog.New(telemetry.Throttle(slog.NewTextHandler(&log, nil)))
		for i := range 1000 {
			logger.With("id", i).Warn("flood")
		}
		logger.Warn("other")
		time.Sleep(time.Minute)
		logger.Warn("flood")

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 7 || !strings.HasSuffix(lines[5], "msg=other") || !strings.HasSuffix(lines[6], "suppressed=995") {
			t.Errorf("logged:\n%s", &log)
		}
	})
}

func TestEveryActOfAnOperatorIsLogged(t *testing.T) {
	var log strings.Builder
	logger := slog.New(telemetry.Throttle(slog.NewTextHandler(&log, nil)))
	for i := range 20 {
		logger.Info("an operator changed the cluster", "node", i, "by", "alice", "reason", "")
	}
	if lines := strings.Count(log.String(), "\n"); lines != 20 {
		t.Errorf("%d lines of 20:\n%s", lines, &log)
	}
}
