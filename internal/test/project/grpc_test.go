package project

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	pb "github.com/tejime/tejime/internal/test/stockpb"
	"github.com/tejime/tejime/internal/test/testnode"
)

const reservePath = "/shop.Stock/Reserve"

// A recordingStock notes each call's metadata, and refuses an item that has a count.
type recordingStock struct {
	pb.UnimplementedStockServer
	cluster string

	mu    sync.Mutex
	facts []string
}

func (s *recordingStock) Reserve(ctx context.Context, item *pb.Item) (*pb.Held, error) {
	if item.GetN() > 0 {
		return nil, status.Error(codes.FailedPrecondition, "none left")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	got, _ := metadata.FromIncomingContext(ctx)
	signed := &http.Request{Method: http.MethodPost, RequestURI: reservePath, Header: http.Header{}}
	for name, values := range got {
		signed.Header.Set(name, values[0])
	}
	varying := strings.NewReplacer(s.cluster, "CLUSTER", releasedMAC(signed, nil), "MAC") // An empty item has no bytes.
	grpcsOwn := []string{":authority", "content-type", "content-length", "user-agent", "grpc-accept-encoding"}
	for name, values := range got {
		if !slices.Contains(grpcsOwn, name) {
			value := varying.Replace(strings.Join(values, ","))
			s.facts = append(s.facts, fmt.Sprintf("%s has %s: %s", got.Get("tejime-op")[0], name, formOf(value)))
		}
	}
	return &pb.Held{}, nil
}

func TestGRPCCallsKeepWhatWasReleased(t *testing.T) {
	t.Parallel()
	node := testnode.New(t, "--signing-key", signingKey).Start()
	stock, server := &recordingStock{cluster: clusterOf(t, node)}, grpc.NewServer()
	pb.RegisterStockServer(server, stock)
	reflection.Register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	const steps = `[{"name": "a/b 手", "payload": {}, "action": %q, "compensate": %[1]q}, {"name": "last", "payload": {"n": 1}, "action": %[1]q}]`
	body := fmt.Sprintf(`{"id": "saga 1", "timeout": "1h", "steps": %s}`, fmt.Sprintf(steps, "grpc://"+listener.Addr().String()+reservePath))
	if _, err := testnode.Ask[struct{}](node, "POST /v1/sagas?wait=5m", body); err != nil {
		t.Fatal(err)
	}
	stock.mu.Lock()
	defer stock.mu.Unlock()
	holdTo(t, "testdata/grpc.txt", stock.facts)
}
