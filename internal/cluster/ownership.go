package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tejime/tejime/internal/sched"
	"github.com/tejime/tejime/internal/store"
)

// plan returns who should own each partition: the nodes get equal shares, and
// as few partitions as possible move. Nodes that see the same get the same plan.
func plan(partitions []store.Partition, nodes []string) []string {
	room := make([]int, len(nodes))
	for i := range partitions {
		room[i%len(nodes)]++
	}
	owners := make([]string, len(partitions))
	for i, p := range partitions {
		if node := slices.Index(nodes, p.Owner); node >= 0 && room[node] > 0 {
			owners[i] = p.Owner
			room[node]--
		}
	}
	node := 0
	for i := range owners {
		if owners[i] != "" {
			continue
		}
		for room[node] == 0 {
			node++
		}
		owners[i] = nodes[node]
		room[node]--
	}
	return owners
}

// reconcile moves this node's partitions toward the plan.
func (n *Node) reconcile(ctx context.Context) {
	err := n.round(ctx)
	n.mu.Lock()
	before := n.trouble
	n.trouble = err
	n.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case isNews(err, before):
		n.config.Logger.Warn("the partitions cannot be served yet", "error", err)
	case err == nil && errors.Is(before, ErrStoreUnavailable):
		n.config.Logger.Info("the partitions are served again")
	}
}

func (n *Node) round(ctx context.Context) error {
	partitions, err := n.readPartitions(ctx)
	if err != nil {
		return err
	}
	n.mu.Lock()
	members, beating := n.members, n.beatErr == nil
	n.mu.Unlock()
	if err := n.tendFormat(ctx, beating); err != nil {
		return err
	}

	serving, err := n.serving(ctx, members, partitions)
	if err != nil {
		return err
	}
	self, planned := n.config.Address, plan(partitions, serving)

	var moves []func() error
	for number, p := range partitions {
		driving := p.Epoch != 0 && n.config.Engine.Epoch(number) == p.Epoch
		if !driving {
			n.config.Engine.Drop(number)
		}
		fence := store.Fence{Partition: number, Epoch: p.Epoch}
		target, isOurs := planned[number], p.Owner == self
		hasHeir := target != self && beating && find(members, target).canInherit()
		inherits := target == self && beating && !slices.Contains(serving, p.Owner)
		switch {
		case isOurs && hasHeir:
			moves = append(moves, func() error { return n.handOver(ctx, fence, target) })
		case isOurs && !driving, inherits: // A restart, a failed write or a handover leaves an owner not driving.
			moves = append(moves, func() error { return n.take(ctx, fence) })
		}
	}
	return sched.Each(n.config.Scheduler, len(moves), func(i int) error { return moves[i]() })
}

// serving lists the members that should have a share of the partitions.
func (n *Node) serving(ctx context.Context, members []member, partitions []store.Partition) ([]string, error) {
	serving := sharers(members)
	self, hasSurplus := n.config.Address, false
	for number, target := range plan(partitions, serving) {
		hasSurplus = hasSurplus || partitions[number].Owner == self && target != self
	}
	if !hasSurplus {
		return serving, nil
	}
	// The surplus may come from a node that has left since the last heartbeat, and
	// must not be handed back to it. That node struck itself off first.
	ctx, cancel := n.withStoreTimeout(ctx)
	defer cancel()
	register, err := n.config.Store.Load(ctx, MembersRegister)
	if err != nil {
		return nil, unavailable(err)
	}
	listed := strings.Fields(string(register.Value))
	hasLeft := func(m member) bool { return m.address != self && !slices.Contains(listed, m.address) }
	return sharers(slices.DeleteFunc(slices.Clone(members), hasLeft)), nil
}

// sharers returns the addresses of the members that serve. If the last with time
// has left, the live ones must do without it.
func sharers(members []member) (addresses []string) {
	shares := member.serves
	if !slices.ContainsFunc(members, shares) {
		shares = member.live
	}
	for _, m := range members {
		if shares(m) {
			addresses = append(addresses, m.address)
		}
	}
	return addresses
}

func (n *Node) readPartitions(ctx context.Context) ([]store.Partition, error) {
	ctx, cancel := n.withStoreTimeout(ctx)
	defer cancel()
	partitions, err := n.config.Store.Partitions(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.partitions = slices.Clone(partitions)
	return partitions, nil
}

// claim returns the zero Partition if another node was quicker.
func (n *Node) claim(ctx context.Context, fence store.Fence, owner string) (store.Partition, error) {
	ctx, cancel := n.withStoreTimeout(ctx)
	defer cancel()
	claimed, err := n.config.Store.Claim(ctx, fence, owner)
	if errors.Is(err, store.ErrConflict) {
		n.Nudge()
		return store.Partition{}, nil
	}
	if err != nil {
		return store.Partition{}, unavailable(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.partitions[fence.Partition] = claimed
	return claimed, nil
}

func (n *Node) take(ctx context.Context, fence store.Fence) error {
	claimed, err := n.claim(ctx, fence, n.config.Address)
	if claimed.Epoch == 0 {
		return err
	}
	return n.config.Engine.Adopt(ctx, fence.Partition, claimed)
}

// handOver names another node as the owner, which takes the partition up when
// it next looks or is sent a request for it.
func (n *Node) handOver(ctx context.Context, fence store.Fence, heir string) error {
	n.config.Engine.Drop(fence.Partition)
	_, err := n.claim(ctx, fence, heir)
	return err
}

// Leave gives this node's partitions to the others, so that they need not wait
// for its silence. Call it after Run has returned.
func (n *Node) Leave(ctx context.Context) error {
	if n.config.Lone {
		return nil
	}
	self := n.config.Address
	listed, err := n.editMembers(ctx, func(addresses []string) []string {
		return slices.DeleteFunc(addresses, func(a string) bool { return a == self })
	})
	if err != nil {
		return err
	}
	n.mu.Lock()
	heirs := slices.DeleteFunc(listed, func(a string) bool { return !find(n.members, a).serves() })
	n.mu.Unlock()
	partitions, err := n.readPartitions(ctx)
	if err != nil || len(heirs) == 0 {
		return err
	}
	planned := plan(partitions, heirs)
	return sched.Each(n.config.Scheduler, len(partitions), func(number int) error {
		if p := partitions[number]; p.Owner == self {
			return n.handOver(ctx, store.Fence{Partition: number, Epoch: p.Epoch}, planned[number])
		}
		return nil
	})
}

// Owners lists the nodes that, as far as this one knows, own a partition.
func (n *Node) Owners() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var owners []string
	for _, p := range n.partitions {
		if p.Owner != "" && !slices.Contains(owners, p.Owner) {
			owners = append(owners, p.Owner)
		}
	}
	return owners
}
