package call

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"github.com/tejime/tejime/internal/txn"
	"github.com/tejime/tejime/internal/wire"
)

// Identify returns the headers that say which operation of which run a request
// is. They are the same on every attempt.
func Identify(t *txn.Transaction, branch int, phase txn.Phase) http.Header {
	b := &t.Branches[branch]
	header := make(http.Header, 14) // the most that fit a table of 16
	values := make([]string, 0, 10) // one allocation for them all
	set := func(name, value string) {
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	set(wire.HeaderCluster, t.Cluster)
	set(wire.HeaderTransaction, wire.Escape(t.ID))
	set(wire.HeaderBegan, t.Began.String())
	set(wire.HeaderBranch, wire.Escape(b.Name))
	set(wire.HeaderOp, string(t.Mode.Op(phase)))
	set(wire.HeaderIdempotencyKey, t.OperationID(branch, phase))
	set(wire.HeaderDigest, wire.Digest([]byte(b.Payload)))
	if phase == txn.Query {
		set(wire.HeaderOperation, t.OperationID(branch, txn.Forward))
	}
	if deadline := t.Deadline(); deadline != 0 {
		set(wire.HeaderDeadline, deadline.String())
	}
	if phase == txn.Confirm {
		set(wire.HeaderCommitTimestamp, t.CommitTimestamp.String())
	}
	return header
}

// traceparent names the call's span. If spans are not recorded, it still
// continues the caller's trace, or else one that is the run's own.
func traceparent(ctx context.Context, t *txn.Transaction) string {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		return "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-" + span.TraceFlags().String()
	}
	span := hex.EncodeToString(binary.BigEndian.AppendUint64(nil, rand.Uint64()|1))
	if t.Trace != "" {
		return t.Trace[:36] + span + t.Trace[52:]
	}
	run := t.TraceID()
	return "00-" + hex.EncodeToString(run[:]) + "-" + span + "-00"
}
