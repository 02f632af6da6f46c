package txn

// The layout of formatVersion 1. Any change here needs a new version, with a
// way to read this one.

func (c *codec) definition(d *Definition) {
	hasDefaults := d.Defaults != nil
	c.flags(&d.Open, &hasDefaults)
	c.fingerprint(&d.Fingerprint)
	c.duration(&d.Timeout)
	c.text(&d.Trace)
	optional(c, &d.Defaults, hasDefaults, c.options)
	list(c, &d.Branches, func(b *Branch) {
		c.branches = len(d.Branches)
		c.branch(b)
	})
}

func (c *codec) branch(b *Branch) {
	var has [phaseCount]bool
	for phase, op := range b.Operations {
		has[phase] = op != nil
	}
	hasOptions, added := b.Options != nil, b.Fingerprint != Fingerprint{}
	c.flags(&has[Forward], &has[Confirm], &has[Undo], &has[Query], &b.Barrier, &b.Pivot, &b.Async, &hasOptions, &added)
	c.text(&b.Name)
	c.text(&b.Resource)
	c.text(&b.Payload)
	list(c, &b.After, c.branchIndex)
	for phase := range b.Operations {
		optional(c, &b.Operations[phase], has[phase], c.operation)
	}
	optional(c, &b.Options, hasOptions, c.options)
	if added {
		c.fingerprint(&b.Fingerprint)
	}
}

func (c *codec) operation(op *Operation) {
	neverRefuses := op.RefuseOn != nil && len(op.RefuseOn) == 0
	detailed := op.Method != "" || op.Payload != "" || len(op.Inputs)+len(op.DoneOn)+len(op.RefuseOn) > 0
	c.flags(&op.Form, &neverRefuses, &detailed)
	c.text(&op.URL)
	if c.reading && neverRefuses {
		op.RefuseOn = []int{}
	}
	if !detailed {
		return
	}
	c.text(&op.Method)
	c.text(&op.Payload)
	list(c, &op.Inputs, func(in *Input) {
		c.text(&in.Name)
		c.branchIndex(&in.Branch)
		c.text(&in.Pointer)
	})
	status := func(code *int) { number(c, code) }
	list(c, &op.DoneOn, status)
	list(c, &op.RefuseOn, status)
}

func (c *codec) options(o *Options) {
	c.duration(&o.CallTimeout)
	c.duration(&o.RetryInitial)
	c.duration(&o.RetryMax)
	c.duration(&o.SafeFor)
	number(c, &o.AttentionAfter)
	list(c, &o.Headers, func(header *Pair) {
		c.text(&header.Key)
		c.text(&header.Value)
	})
}

func (c *codec) state(t *Transaction) {
	hasReason, restored := t.Reason != nil, t.Restored != nil
	c.flags(&t.Sealed, &t.Released, &hasReason, &restored)
	bounded(c, &t.Decision, Undecided, Abort)
	c.time(&t.CommitTimestamp)
	c.duration(&t.CommitWait)
	c.time(&t.FinishedAt)
	optional(c, &t.Reason, hasReason, func(r *Reason) {
		bounded(c, &r.Cause, BranchRefused, Requested)
		c.optionalBranchIndex(&r.Branch)
		c.text(&r.Detail)
	})
	optional(c, &t.Restored, restored, func(r *Restoration) {
		c.time(&r.asOf)
		bounded(c, &r.order, noOrder, OrderResume)
		c.time(&r.since)
	})
	list(c, &t.Progress, c.progress)
	number(c, &t.History.Dropped)
	list(c, &t.History.Entries, c.entry)
}

func (c *codec) progress(p *Progress) {
	pending, stuck, contradicted := p.State.Pending(), p.Stuck != nil, p.Contradiction != nil
	c.flags(&pending, &p.querying, &p.askFirst, &p.uncertain, &stuck, &contradicted)
	bounded(c, &p.State, Waiting, Skipped)
	bounded(c, &p.Phase, Forward, Undo)
	bounded(c, &p.Vote, NoVote, No)
	number(c, &p.serial)
	c.count(&p.Attempts)
	c.text(&p.Result)
	c.text(&p.LastError)
	optional(c, &p.Stuck, stuck, c.alarm)
	optional(c, &p.Contradiction, contradicted, c.alarm)
	if pending {
		bounded(c, &p.flight, grounded, departed)
		c.count(&p.queries)
		c.count(&p.failures)
		c.count(&p.pauses)
		c.time(&p.Due)
		c.time(&p.firstSent)
	}
}

func (c *codec) alarm(a *Alarm) {
	c.text(&a.Detail)
	c.time(&a.Since)
}

func (c *codec) entry(e *Entry) {
	c.time(&e.At)
	bounded(c, &e.Kind, EntryBegan, EntryResolved)
	c.optionalBranchIndex(&e.Branch)
	if e.Kind.HasPhase() {
		bounded(c, &e.Phase, Forward, Query)
		number(c, &e.Attempt)
	}
	c.text(&e.Detail)
	c.text(&e.By)
}

func (c *codec) branchIndex(field *int)         { bounded(c, field, 0, c.branches-1) }
func (c *codec) optionalBranchIndex(field *int) { bounded(c, field, NoBranch, c.branches-1) }
