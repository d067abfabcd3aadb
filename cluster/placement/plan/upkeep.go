package plan

import (
	"slices"
)

// Upkeep begins the moves that nobody has to ask for, and returns them. It rebuilds lost copies, keeps their
// number, and brings the directory's lists in line with the groups. It never takes a copy away: see Removable.
func (c *Cluster) Upkeep() (begun []Move) {
	for i := range c.Namespaces {
		s := &c.Namespaces[i]
		if !s.changeable() {
			continue
		}
		// The directory can go back in time, in a recovery or a forced promotion. A member that it does not know
		// then counts as leaving, and so stays until the nodes that it does know have their copies.
		s.Leaving = where(s.Leaving, s.isMember)
		for _, m := range s.Members {
			if !s.Lists(m.Node) {
				s.Leaving = with(s.Leaving, m.Node)
			}
		}
		if move, found := c.nextRepair(s); found {
			move.Namespace = s.Name
			s.begin(move)
			begun = append(begun, move)
		}
	}
	return begun
}

func (c *Cluster) nextRepair(s *Namespace) (Move, bool) {
	for _, name := range s.Nodes {
		node, isMember := c.node(name)
		if !isMember {
			return Move{From: name}, true
		}
		if c.givesUpOn(s, node) {
			if to := c.replacement(s, node); to != "" && c.hasRoomForArrival(to) {
				return Move{From: name, To: to}, true
			}
		}
	}
	for _, p := range c.pools() {
		holders := c.inPool(p, s.Nodes)
		if len(holders) > s.Replicas {
			return Move{From: c.leastNeeded(s, holders)}, true
		}
		if len(holders) < s.Replicas {
			if to := c.addition(s, p); to != "" && c.hasRoomForArrival(to) {
				return Move{To: to}, true
			}
		}
	}
	return Move{}, false
}

// givesUpOn waits less long for a node that has no copy yet, or that keeps a move from finishing.
func (c *Cluster) givesUpOn(s *Namespace, node Node) bool {
	holdsUpMove := slices.ContainsFunc(c.inPool(node.pool(), s.Leaving), func(n Node) bool { return s.CountsOn(n.Name) })
	return node.Presence == Lost || node.Presence == Away && (!s.isFull(node.Name) || holdsUpMove)
}

func (c *Cluster) leastNeeded(s *Namespace, holders []Node) string {
	candidates := where(holders, func(n Node) bool { return !s.CountsOn(n.Name) })
	if len(candidates) == 0 {
		candidates = holders
	}
	return slices.MaxFunc(candidates, c.bestFirst(holders)).Name
}

// Removable picks a leaving member that its group can now do without. The group's leader checks the quorum once more.
func (c *Cluster) Removable(s *Namespace) (Member, bool) {
	if !s.changeable() {
		return Member{}, false
	}
	leaving := where(s.Members, func(m Member) bool { return slices.Contains(s.Leaving, m.Node) })
	// One that is down adds nothing now. But it may come back, so it stays until the copies that can be made are made.
	othersDone := all(s.Nodes, func(name string) bool { return s.CountsOn(name) || !c.isUp(name) })
	for _, m := range leaving {
		if !m.Full || !m.Healthy && othersDone {
			return m, true
		}
	}
	for _, m := range leaving {
		node, _ := c.node(m.Node)
		stay := c.inPool(node.pool(), s.Nodes)
		replaced := all(stay, func(n Node) bool { return s.CountsOn(n.Name) })
		// Fewer copies than wanted will do only if no other node could take one.
		complete := len(stay) >= s.Replicas || c.addition(s, node.pool()) == ""
		if replaced && complete && othersDone && (node.Replica || len(stay) > 0) {
			return m, true
		}
	}
	return Member{}, false
}

// HasArrivals reports whether a node that is up is about to become a full member of some group.
func (c *Cluster) HasArrivals() bool {
	return slices.ContainsFunc(c.Namespaces, func(s Namespace) bool {
		return s.changeable() && !all(s.Nodes, func(name string) bool { return s.isFull(name) || !c.isUp(name) })
	})
}
