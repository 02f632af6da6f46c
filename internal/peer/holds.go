package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tejime/tejime/internal/engine"
	"github.com/tejime/tejime/internal/instant"
	"github.com/tejime/tejime/internal/snapshot"
)

// HoldsPath is where a node serves [Holds].
const HoldsPath = "/internal/holds/"

// holdRequest has the arguments of all three of an owner's methods.
type holdRequest struct {
	Resources []string        `json:"resources,omitempty"`
	Lifetime  time.Duration   `json:"lifetime,omitzero"`
	ID        engine.HoldID   `json:"id,omitzero"`
	Timestamp instant.Instant `json:"timestamp,omitzero"`
	Lift      bool            `json:"lift,omitzero"`
}

// Holds serves an owner to the other nodes.
func Holds(owner snapshot.Owner) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var (
			request holdRequest
			held    engine.Held
		)
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&request)
		switch method := strings.TrimPrefix(r.URL.Path, HoldsPath); {
		case err != nil:
		case method == "hold":
			held, err = owner.Hold(r.Context(), request.Resources, request.Lifetime)
		case method == "cut":
			err = owner.Cut(r.Context(), request.ID, request.Timestamp)
		case method == "confirm":
			err = owner.Confirm(r.Context(), request.ID, request.Lift)
		default:
			err = fmt.Errorf("no method %q", method)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(held) // a hold that nobody hears of expires
	})
}

// Owner returns another node as the owner of its partitions.
func (c *Client) Owner(node string) snapshot.Owner { return remoteOwner{c, node} }

type remoteOwner struct {
	client *Client
	node   string
}

func (o remoteOwner) Hold(ctx context.Context, resources []string, lifetime time.Duration) (engine.Held, error) {
	return o.ask(ctx, "hold", holdRequest{Resources: resources, Lifetime: lifetime})
}

func (o remoteOwner) Cut(ctx context.Context, id engine.HoldID, timestamp instant.Instant) error {
	_, err := o.ask(ctx, "cut", holdRequest{ID: id, Timestamp: timestamp})
	return err
}

func (o remoteOwner) Confirm(ctx context.Context, id engine.HoldID, lift bool) error {
	_, err := o.ask(ctx, "confirm", holdRequest{ID: id, Lift: lift})
	return err
}

func (o remoteOwner) ask(ctx context.Context, method string, request holdRequest) (held engine.Held, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return held, err
	}
	answer, err := o.client.do(ctx, http.MethodPost, o.node, HoldsPath+method, http.Header{}, body)
	if err != nil {
		return held, fmt.Errorf("node %s does not answer: %w", o.node, err)
	}
	if answer.Status != http.StatusOK {
		return held, fmt.Errorf("node %s: %.400s", o.node, strings.TrimSpace(string(answer.Body)))
	}
	err = json.Unmarshal(answer.Body, &held)
	return held, err
}
