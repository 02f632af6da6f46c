package tejime

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tejime/tejime/internal/wire"
)

// A ResourceList is the coordinator's view of its databases.
type ResourceList struct {
	Resources []ResourceState `json:"resources"`
	// Paused says that nothing is swept or purged, since a restored backup
	// awaits an operator.
	Paused bool `json:"paused"`
	// Resolutions are the latest that operators made, newest first.
	Resolutions []PreparedResolution `json:"resolutions"`
}

// A ResourceState is a database and the cluster's prepared branches in it.
type ResourceState struct {
	Name    string `json:"name"`
	Version string `json:"version,omitzero"`
	// Health is "ok", "unreachable" or "misconfigured", and Problem says more.
	Health  string `json:"health"`
	Problem string `json:"problem,omitzero"`
	// Prepared has the oldest of the PreparedCount branches.
	Prepared      []PreparedBranch `json:"prepared"`
	PreparedCount int              `json:"prepared_count"`
}

// A PreparedBranch is a prepared database transaction, and what the log says of it.
type PreparedBranch struct {
	XID         string    `json:"xid"`
	BeganAt     time.Time `json:"began_at"`
	Transaction string    `json:"transaction,omitzero"`
	Fate        Fate      `json:"fate"`
	Detail      string    `json:"detail,omitzero"`
	// Evidence comes with a branch that an operator may have to resolve.
	Evidence []Evidence `json:"evidence,omitzero"`
}

// A Fate is what is to become of a prepared branch.
type Fate string

// The fates. Only [Client.ResolvePrepared] finishes an unexplained branch.
const (
	FateUndecided   Fate = "undecided"
	FateCommit      Fate = "commit"
	FateRollback    Fate = "rollback"
	FateUnexplained Fate = "unexplained"
)

// Evidence is what one database shows of a transaction.
type Evidence struct {
	Resource string `json:"resource"`
	XID      string `json:"xid,omitzero"`
	// Shows is "committed", "prepared", "nothing", "purged" or "unreachable".
	Shows string `json:"shows"`
}

// A PreparedResolution is the record of a [Client.ResolvePrepared].
type PreparedResolution struct {
	Time     time.Time `json:"time"`
	Resource string    `json:"resource"`
	XID      string    `json:"xid"`
	Decision Fate      `json:"decision"`
	Reason   string    `json:"reason"`
	By       string    `json:"by,omitzero"`
	// Applied is set once the database was seen to follow it.
	Applied bool `json:"applied"`
}

// Resources has the coordinator look at each of its databases.
func (c *Client) Resources(ctx context.Context) (*ResourceList, error) {
	list := new(ResourceList)
	if err := c.do(ctx, request{method: http.MethodGet, path: "/v1/resources"}, list); err != nil {
		return nil, err
	}
	return list, nil
}

// ResolvePrepared commits or rolls back a prepared branch that the log cannot
// explain; any other is refused with [ErrConflict]. The note needs a reason.
// Calling it again is harmless.
func (c *Client) ResolvePrepared(ctx context.Context, resource, xid string, decision Fate, note Note) (*PreparedResolution, error) {
	if err := cmp.Or(checkName("resource name", resource), checkName("xid", xid)); err != nil {
		return nil, err
	}
	body, err := encode(wire.ResolveBranch{Decision: wire.Fate(decision), Reason: note.Reason, By: note.By})
	if err != nil {
		return nil, err
	}
	record := new(PreparedResolution)
	path := "/v1/resources/" + wire.Escape(resource) + "/prepared/" + wire.Escape(xid) + "/resolve"
	switch err := c.do(ctx, request{method: http.MethodPost, path: path, body: body}, record); {
	case inDoubt(err):
		return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	case err != nil:
		return nil, err
	}
	return record, nil
}
