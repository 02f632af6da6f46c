// Package tejime is the Go client of Tejime, a coordinator that makes work
// across services and databases end in one outcome.
//
// Describe the work as a [Saga], a [TCC] or a [TwoPC], and hand it to
// [Client.Run], which waits for the outcome, or to [Client.Start], which does
// not. When the branches only become known as your code runs, use
// [Client.Transact].
//
// # Databases
//
// To run plain SQL in several databases as one transaction, name each pool with
// [SQLResource] or [PgxResource], group them with [Client.Databases], and call
// [Databases.Transact]. [Databases.Snapshot] reads them all at one timestamp.
//
// # Outcomes
//
// Run, Wait, Transact and Commit return a nil error only for a commit. An error
// does not mean that the transaction aborted. Tell the cases apart with
// [errors.Is]:
//
//   - [ErrAborted]: it aborted, for good.
//   - [ErrOutcomeUnknown]: it may yet commit, or may have. Ask again under the
//     same id.
//   - [ErrNotApplied]: it is decided, but not every branch has heard yet.
//   - none of these: the call was refused or never sent, and changed nothing.
//
// A context bounds how long the caller waits. It never cancels a transaction:
// [Client.Abort] and the transaction's Timeout do that.
//
// # Retries
//
// The client repeats a request after a network error, a 429 or a 5xx, on the
// next address if it has several. That is safe, because a transaction's id makes
// a repeated request join the first.
package tejime
