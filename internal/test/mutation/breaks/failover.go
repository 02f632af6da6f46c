package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// failover takes out each rule that keeps a quick takeover from being a wrong one.
func failover() []mutation.Break {
	const suspicion = "cluster/suspicion.go"
	return []mutation.Break{
		tested("failover/replaced-node-answers-from-memory", "engine/turn.go", " || m.needsProof", "", "engine", "TestStaleDriverAnswersNoRequestForALaterRun"),
		tested("failover/replaced-node-joins-from-memory", "engine/request.go", "request{event: txn.Tick{}, same:", "request{same:", "engine", "TestStaleDriverAnswersNoRequestForALaterRun/the_same_start"),
		tested("failover/suspicion-never-lapses", suspicion, "if m.beats >= m.clearedAt {", "if false {",
			"cluster", "TestANodeThatBeatsBehindAFirewallIsSuspectedOnce"),
		tested("failover/every-refusal-is-news", suspicion, "found[i] > max(before, unanswered)", "found[i] > unanswered",
			"cluster", "TestANodeThatBeatsBehindAFirewallIsSuspectedOnce"),
		tested("failover/unreached-node-is-suspected", suspicion, "before = refused //", "before = unsuspected //",
			"cluster", "TestANodeThatBeatsKeepsItsShareWithoutAnsweringPings"),
		tested("failover/silence-alone-is-death", suspicion, "return scaled(silentDeadAfter)", "return 0",
			"cluster", "TestANodeThatBeatsKeepsItsShareWithoutAnsweringPings"),
		tested("failover/last-heartbeat-revives", suspicion, "m.beats+2", "m.beats+1",
			"cluster", "TestALastHeartbeatDoesNotReviveAKilledNode"),
		tested("failover/old-news-is-believed", suspicion, "if found[i] == unsuspected {", "if false {",
			"cluster", "TestANodeThatIsBackBeforeTheStoreKeepsItsShare"),
		tested("failover/handed-back-to-a-leaver", "cluster/ownership.go", "if !hasSurplus {", "if !hasSurplus || true {",
			"cluster", "TestNothingIsHandedBackToANodeThatHasLeft"),
		tested("failover/one-node-without-time-takes-all", "cluster/ownership.go", "shares = member.live", "return []string{members[0].address}",
			"cluster", "TestNodesWithoutTimeKeepServingWhenTheLastWithItLeaves"),
		tested("failover/follower-loss-deposes-the-leader", "store/raft/succession.go", "leaderless && !heardOrVoted", "(leaderless || heardOrVoted || true)",
			"store/raft", "TestRefusalByAFollowerStartsNoElection"),
	}
}
