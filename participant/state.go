package participant

import "github.com/tejime/tejime"

// A state is what the barrier's row says of a branch. The names are stored.
type state string

const (
	none      state = "none" // the row is only there to be locked
	reserved  state = "reserved"
	confirmed state = "confirmed"
	refused   state = "refused"
	cancelled state = "cancelled"
)

// A phase is the part that an operation plays, in whichever protocol.
type phase int

const (
	noPhase phase = iota
	forward
	confirm
	undo
	query
)

func phaseOf(op tejime.Op) phase {
	switch op {
	case tejime.OpAction, tejime.OpTry, tejime.OpPrepare:
		return forward
	case tejime.OpConfirm, tejime.OpCommit:
		return confirm
	case tejime.OpCompensate, tejime.OpCancel, tejime.OpRollback:
		return undo
	case tejime.OpQuery:
		return query
	}
	return noPhase
}

// A move is what the barrier does about a call.
type move int

const (
	contradict    move = iota // the coordinator never sends this; fail
	runForward                // run; reserved, or refused without its writes
	runConfirm                // run; confirmed
	runUndo                   // run; cancelled
	bar                       // cancelled without running, so that no forward call ever runs
	acknowledge               // succeed; it has been done
	replayResult              // answer as the first time
	replayRefusal             // likewise
	refuseLate                // the undo came first
	reportAbsent              // tell a query that nothing has happened so far
)

// decide is the table in the package's documentation.
func decide(s state, p phase) move {
	var moves [query + 1]move
	switch s {
	case none:
		moves = [...]move{forward: runForward, confirm: contradict, undo: bar, query: reportAbsent}
	case reserved:
		moves = [...]move{forward: replayResult, confirm: runConfirm, undo: runUndo, query: replayResult}
	case confirmed:
		moves = [...]move{forward: replayResult, confirm: acknowledge, undo: contradict, query: replayResult}
	case refused:
		moves = [...]move{forward: replayRefusal, confirm: contradict, undo: acknowledge, query: replayRefusal}
	case cancelled:
		moves = [...]move{forward: refuseLate, confirm: contradict, undo: acknowledge, query: refuseLate}
	}
	return moves[p]
}
