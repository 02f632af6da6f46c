package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// services takes each rule out of services.
func services() []mutation.Break {
	found := simulatedBy("TestCallsFollowServicesThatMoveAndPause")
	return []mutation.Break{
		found("services/pause-ignored", "engine/services.go", "r.service != nil && r.service.Paused", "false", "a pause holds"),
		found("services/pause-costs-an-attempt", "txn/pause.go", "s.takeBack(e.Call.Branch).Paused = true",
			"p := s.takeBack(e.Call.Branch)\n\t\tp.Paused, p.Attempts = true, p.Attempts+1", "a pause holds"),
		tested("services/cut-off-node-calls-on", "engine/lane/quota.go", "oldest == nil || now >= s.trusted", "oldest == nil",
			"engine", "TestANodeThatMayHaveMissedAPauseCallsNoService"),
		found("services/move-ignored", "engine/job.go", "call.Target, err = d.route.target(d.services)", "_, err = d.route.target(d.services)",
			"a call follows its service"),
		found("services/back-off-outlasts-a-move", "engine/services.go", "t.LastEvent() < to.service.Rerouted.Add(newsTakes)", "false", "everything finishes"),
		found("services/each-node-takes-all-calls", "engine/ration/ration.go", "q.Calls = held.Calls", "q.Calls = s.MaxCalls", "a service's limits hold"),
		found("services/rate-ignored", "engine/lane/quota.go", "case m.tokens < 1:", "case false:", "a service's limits hold"),
		found("services/edit-acknowledged-early", "store/catalog/view.go", "return v.settle(ctx)", "return nil", "an acknowledged edit counts"),
		found("services/change-not-kept", "api/services/history.go", "if c.Revision == 0 {", "if c.Revision <= 1 {", "an acknowledged edit counts"),
		tested("services/path-leaves-its-service", "txn/service/service.go", `s.base.path != "" && Climbs(rest)`, "false",
			"txn/service", "TestNoPathLeavesItsService"),
	}
}
