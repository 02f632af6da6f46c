package raft

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter is how long one of the library's errors silences its repeats.
const repeatAfter = time.Minute

func newLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&logSink{log: log, warned: map[string]time.Time{}})
	return logger
}

type logSink struct {
	log    *slog.Logger
	mu     sync.Mutex
	warned map[string]time.Time // by message, of which the library has few
}

// routine reports whether an error of the library's needs nobody, or is about a
// member that is down, which watchMembers reports once. Its warnings are all so.
func routine(message string) bool {
	switch message {
	case "failed to accept connection", "failed to decode incoming command", "failed to flush response",
		"failed to appendEntries to", "failed to heartbeat to", "failed to make requestVote RPC",
		"failed to get log", "failed to take snapshot", "peer has newer term, stopping replication":
		return true
	default:
		return false
	}
}

func (s *logSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	as := slog.LevelDebug
	if level >= hclog.Error && !routine(message) && s.due(message) {
		as = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), as) {
		return
	}
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	s.log.Log(context.Background(), as, "raft: "+message, texts...)
}

func (s *logSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, ok := s.warned[message]; ok && time.Since(last) < repeatAfter {
		return false
	}
	s.warned[message] = time.Now()
	return true
}
