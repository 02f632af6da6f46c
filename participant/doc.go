// Package participant makes a service a safe branch of Tejime's sagas, TCC and
// 2PC transactions.
//
// The coordinator repeats a call until it gets an answer, and the network may
// deliver calls twice or out of order. A [Barrier] absorbs that with one row per
// branch, written in the same local transaction as your own changes:
//
//	state      action, try, prepare     confirm, commit    compensate, cancel, rollback
//	none       run: reserved, refused   error              cancelled, without running
//	reserved   replay the result        run: confirmed     run: cancelled
//	confirmed  replay the result        succeed            error
//	refused    replay the refusal       error              succeed
//	cancelled  refuse                   error              succeed
//
// [Saga], [TCC] and [TwoPC] turn typed functions into an http.Handler that does
// all of this. [Barrier.DoIn] is the same rule inside a transaction of your own.
//
// The guarantee covers what your functions do through the transaction that they
// are given. For effects elsewhere, see [Handler.WithCleanup].
//
// Run [Barrier.PurgeEvery] in each service, or the table grows for ever.
package participant
