package raft

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
)

// PathPrefix is where a node serves its Handler. Nodes of different releases
// meet in a rolling upgrade, so what an older one would misread needs a new path.
const PathPrefix = "/internal/v1/raft/"

// The protocol between nodes.
const (
	pathHello   = PathPrefix + "hello"
	pathStream  = PathPrefix + "stream"
	pathPropose = PathPrefix + "propose"
	pathMembers = PathPrefix + "members"

	headerCluster  = "Tejime-Raft-Cluster"
	headerMember   = "Tejime-Raft-Member"
	streamProtocol = "tejime-raft/1"

	maxBodyBytes = 64 << 20
)

// Handler serves the other nodes, at PathPrefix over HTTP/1.1. The caller
// authenticates them, and leaves the connection open to being hijacked.
func (s *Store) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pathHello, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.hello()) // the peer sees a broken reply
	})
	mux.HandleFunc("GET "+pathStream, s.serveStream)
	mux.Handle("POST "+pathPropose, s.forMembers(s.servePropose))
	mux.Handle("POST "+pathMembers, s.forMembers(s.serveMembers))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.running.Err() != nil {
			http.Error(w, "the node is stopping", http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

var errOtherCluster = errors.New("the node at this address belongs to another cluster")

func (s *Store) forMembers(serve func(*http.Request, []byte) ([]byte, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cluster := s.self.cluster(); cluster == "" || r.Header.Get(headerCluster) != cluster {
			http.Error(w, errOtherCluster.Error(), http.StatusConflict)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, detach := s.whileRunning(r.Context())
		defer detach()
		reply, err := serve(r.WithContext(ctx), body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(reply) // the peer asks again
	})
}

func (s *Store) servePropose(r *http.Request, body []byte) ([]byte, error) {
	// An entry that cannot be decoded would stop every node.
	proposal, err := decodeProposal(body)
	if err != nil {
		return nil, err
	}
	proposal.Batch.Full = proposal.Batch.Full || s.Full()
	a, err := s.propose(r.Context(), proposal)
	return a.encode(), err
}

func (s *Store) serveMembers(r *http.Request, body []byte) ([]byte, error) {
	var change memberChange
	if err := json.Unmarshal(body, &change); err != nil {
		return nil, err
	}
	return nil, s.changeAsLeader(r.Context(), change)
}

func (s *Store) serveStream(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != streamProtocol {
		http.Error(w, "this node speaks "+streamProtocol+"; run one release on all nodes", http.StatusUpgradeRequired)
		return
	}
	if r.Header.Get(headerMember) != s.self.id {
		http.Error(w, "the node at this address is not that member, or has lost its data; run: tejime cluster replace "+s.opts.Address, http.StatusConflict)
		return
	}
	// Only a cluster that was founded with this node, or has added it, uses its id.
	if err := s.self.join(r.Header.Get(headerCluster)); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "Raft needs a plain HTTP/1.1 connection: "+err.Error(), http.StatusInternalServerError)
		return
	}
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+streamProtocol+"\r\n\r\n")
	if errors.Join(err, conn.SetDeadline(time.Time{})) != nil {
		conn.Close()
		return
	}
	s.streams.offer(conn)
}
