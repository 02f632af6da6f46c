package wire

import (
	"encoding/json"

	"github.com/tejime/tejime/internal/instant"
)

// Transaction is the reply of every route that starts, moves or shows one.
type Transaction struct {
	ID              string            `json:"id"`
	Mode            Mode              `json:"mode"`
	Status          Status            `json:"status"`
	Open            bool              `json:"open,omitzero"`
	Labels          map[string]string `json:"labels,omitempty"`
	BeganAt         instant.Instant   `json:"began_at"`
	Deadline        instant.Instant   `json:"deadline,omitzero"`
	FinishedAt      instant.Instant   `json:"finished_at,omitzero"`
	CommitTimestamp *instant.Instant  `json:"commit_timestamp"`
	CommitWait      Duration          `json:"commit_wait,omitzero"` // from the timestamp until it was certainly past
	Reason          *Reason           `json:"reason"`
	Attention       *Attention        `json:"attention"`
	Abortable       bool              `json:"abortable"`
	Branches        []BranchState     `json:"branches"`
}

// A Mode is a protocol.
type Mode string

// The modes.
const (
	ModeSaga  Mode = "saga"
	ModeTCC   Mode = "tcc"
	ModeTwoPC Mode = "2pc"
)

// A Status is a transaction's progress.
type Status string

// The statuses. Committing and Aborting are decided but not applied everywhere.
const (
	Running    Status = "running"
	Committing Status = "committing"
	Aborting   Status = "aborting"
	Committed  Status = "committed"
	Aborted    Status = "aborted"
)

// Reason says why a transaction aborted.
type Reason struct {
	Code   string `json:"code"` // refused, timeout or requested
	Branch string `json:"branch,omitempty"`
	Detail string `json:"detail"`
}

// Attention says what an operator should look at.
type Attention struct {
	Branch string          `json:"branch"`
	Detail string          `json:"detail"`
	Since  instant.Instant `json:"since"`
}

// BranchState is the progress of one step or branch.
type BranchState struct {
	Name string `json:"name"`
	// Status is waiting, running, prepared, done, refused, undoing, undone or skipped.
	Status string `json:"status"`
	// Operation is the latest one, whose calls Attempts counts.
	Operation   Op               `json:"operation,omitempty"`
	Attempts    int              `json:"attempts"`
	Result      json.RawMessage  `json:"result"`
	LastError   *string          `json:"last_error"`
	NextRetryAt *instant.Instant `json:"next_retry_at"`

	// Headers are to be sent with a first phase that the caller runs.
	Headers map[string]string `json:"headers,omitempty"`
	// Resource, XID and SQL belong to a branch in a database.
	Resource string `json:"resource,omitempty"`
	XID      string `json:"xid,omitempty"`
	SQL      *SQL   `json:"sql,omitempty"`
}

// SQL holds the statements that make a database transaction a branch.
type SQL struct {
	Begin   []string `json:"begin"`   // before the work
	Prepare []string `json:"prepare"` // after it
	// Abandon ends a branch that has not been prepared, after an error.
	Abandon []string `json:"abandon"`
	// Commit and Rollback are set where the connection that prepared the branch
	// should finish it, once the decision is known, and then report that.
	Commit   []string `json:"commit,omitempty"`
	Rollback []string `json:"rollback,omitempty"`
}

// TransactionList is the reply of GET /v1/transactions, newest first. A page
// may be short; the listing ends when Next, the next cursor, is null.
type TransactionList struct {
	Transactions []Transaction `json:"transactions"`
	Next         *string       `json:"next"`
}

// History is the reply of GET /v1/transactions/{id}/history, oldest first.
type History struct {
	Events []Event `json:"events"`
	// Dropped counts the events that gave way to keep the history bounded.
	Dropped int `json:"dropped,omitzero"`
}

// An Event is one entry of a transaction's history.
type Event struct {
	Time instant.Instant `json:"time"`
	// Type is began, branch_added, done, refused, failed, accepted, attention,
	// contradicted, commit_requested, commit_decided, abort_decided, retried,
	// resolved, restored, reconciled or finished.
	Type      string `json:"type"`
	Branch    string `json:"branch,omitempty"`
	Operation Op     `json:"operation,omitempty"`
	// Attempt is the attempt that ended so. A run of like failures is one
	// event, with the time and number of the last.
	Attempt int    `json:"attempt,omitzero"`
	Detail  string `json:"detail,omitempty"`
	By      string `json:"by,omitempty"`
}

// Time is the reply of GET /v1/time.
type Time struct {
	Earliest instant.Instant `json:"earliest"`
	Latest   instant.Instant `json:"latest"`
}

// Horizon is the reply of GET /v1/horizon: every transaction of the cluster
// that began before Horizon has finished, and none will begin before it.
type Horizon struct {
	Cluster string          `json:"cluster"`
	Horizon instant.Instant `json:"horizon"`
}
