package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// clock takes each rule out of the clock protocol. The seeded simulation has to
// find a violation of order, not merely a loss of availability.
func clock() []mutation.Break {
	in := func(test string) func(name, file, old, broken string) mutation.Break {
		return func(name, file, old, broken string) mutation.Break {
			return mutation.Break{
				Name: "clock/" + name, File: "internal/clock/" + file, Old: old, New: broken,
				Test: mutation.Test{Package: "internal/clock/protocol", Name: test, Flags: "-seeds 600"}, Want: "violation at",
			}
		}
	}
	cluster, lone := in("TestSimulatedClusterKeepsOrder"), in("TestSimulatedLoneNodeKeepsOrder")
	const (
		bound    = "bound/bound.go"
		host     = "protocol/host.go"
		line     = "protocol/line.go"
		primary  = "protocol/primary.go"
		register = "protocol/register.go"
		sampler  = "protocol/sampler.go"
		takeover = "protocol/takeover.go"
	)
	return []mutation.Break{
		cluster("no-drift", bound, "DriftPPM = 651", "DriftPPM = 0"),
		cluster("drift-without-steering", bound, "DriftPPM = 651", "DriftPPM = 401"),
		cluster("drift-of-one-counter", bound, "DriftPPM = 651", "DriftPPM = 451"),
		cluster("no-ceiling-check", bound, "span.Latest >= s.Ceiling", "false"),
		cluster("no-boot-id", bound, "id.Boot == earlier.Boot && ", ""),
		cluster("no-vm-marker", bound, " && !id.Migrated(earlier)", ""),
		cluster("no-suspend-marker", bound, " && !id.Suspended(earlier)", ""),

		cluster("half-the-round-trip", sampler, "roundTrip := now - asked.sent", "roundTrip := (now - asked.sent) / 2"),
		cluster("no-nonce", sampler, "r.nonce == reply.Nonce", "r == s.pending[len(s.pending)-1]"),
		cluster("intersect-across-epochs", sampler, "sample.Epoch == h.snapshot.Epoch", "true"),

		cluster("unconfirmed-ceiling", register, "\th.env.Swap(", "\th.term.ceiling = next.Ceiling\n\th.env.Swap("),
		in("TestSimulatedClusterWhoseSettlementFails")("unconfirmed-settling", register, "\th.env.Swap(",
			"\th.term.settled = h.term.confirmed && h.term.hasLine\n\th.env.Swap("),
		cluster("no-compare-and-swap", register,
			"h.env.Swap(version, next.encode(), func(err error) { h.written(version+1, next, err) })",
			`h.env.Load(func(stored store.Register, _ error) {
				version = stored.Version
				h.env.Swap(version, next.encode(), func(err error) { h.written(version+1, next, err) })
			})`),
		cluster("falling-ceiling", primary, "max(old.Ceiling, span.Latest.Add(config.Horizon))", "span.Latest.Add(config.Horizon)"),
		cluster("early-settling", primary, "wait > 0 {", "wait > 0 && !t.warm {"),
		cluster("no-cold-wait", primary, "wait > 0 {", "wait > 0 && t.warm {"),
		cluster("cold-start-from-wall-clock", primary, "max(t.replaced+nanosAboveCeiling, wall)", "wall"),
		cluster("warm-takeover-below-base", takeover, " && s.Epoch >= old.Base", ""),
		cluster("stepped-line", line, "value: value, slope:", "value: value.Add(time.Duration(max(-limit, min(slope, limit)))), slope:"),
		cluster("slope-changed-while-firm", primary, "if now >= t.line.count+t.line.firm {",
			"if early := t.line.count + t.line.firm/8; now < early {\nreturn early\n} else {"),
		tested("clock/takeover-from-the-midpoint", "clock/"+primary, "t.lowestLine().at(now)", "bound.Midpoint(t.known.Span(now))",
			"clock/protocol", "TestTakeoverDoesNotMoveTimeAhead"),

		lone("lone-no-wait", takeover, "-old.Lease-2*bound.Grain", "0"),
		lone("lone-long-lease-to-daemons", primary, "h.lend(span, t.ceiling)", "t.ceiling"),
		lone("lone-long-lease-in-file", host, "h.lend(s.Span(now), s.Ceiling)", "s.Ceiling"),
		lone("lone-start-from-wall-clock", primary, "max(t.replaced+nanosAboveCeiling, wall)", "wall"),
		lone("lone-new-line-in-place-of-resuming", takeover, "t.line, t.hasLine = lineOf(s), true",
			"t.line, t.hasLine = line{count: now, value: old.Ceiling + nanosAboveCeiling}, true"),
	}
}
