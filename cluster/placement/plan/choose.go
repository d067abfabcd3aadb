package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// load is what a node holds. The number of copies comes first, since bytes come and go with each backlog.
type load struct {
	copies int
	bytes  int64
}

func (c *Cluster) loads() map[string]load {
	loads := map[string]load{}
	for _, s := range c.Namespaces {
		for _, name := range s.Nodes {
			loads[name] = load{loads[name].copies + 1, loads[name].bytes + s.Bytes}
		}
	}
	return loads
}

// crowding says how much of a namespace would fail together with a node: its other copies in the same region, and then in the same zone.
func crowding(node Node, holders []Node) (score int) {
	const regionWeight = 1 << 10
	for _, other := range holders {
		if other.Name != node.Name && other.Region == node.Region {
			score += regionWeight
			if other.Zone == node.Zone {
				score++
			}
		}
	}
	return score
}

// bestFirst orders nodes by how well they suit a copy that has others on holders.
func (c *Cluster) bestFirst(holders []Node) func(a, b Node) int {
	loads := c.loads()
	return func(a, b Node) int {
		return cmp.Or(
			cmp.Compare(a.Presence, b.Presence), cmp.Compare(crowding(a, holders), crowding(b, holders)),
			cmp.Compare(loads[a.Name].copies, loads[b.Name].copies), cmp.Compare(loads[a.Name].bytes, loads[b.Name].bytes),
			cmp.Compare(a.Name, b.Name))
	}
}

// best returns "" if there is no candidate.
func (c *Cluster) best(candidates, holders []Node) string {
	if len(candidates) == 0 {
		return ""
	}
	return slices.MinFunc(candidates, c.bestFirst(holders)).Name
}

// addition is the node of a pool that should get one more copy, or "".
func (c *Cluster) addition(s *Namespace, p pool) string {
	candidates := where(c.Nodes, func(n Node) bool { return n.pool() == p && n.takesCopies() && !slices.Contains(s.Nodes, n.Name) })
	return c.best(candidates, c.inPool(p, s.Nodes))
}

// neighbours are the nodes that a copy could ever move to: a copy never leaves its region.
func (c *Cluster) neighbours(s *Namespace, from Node) []Node {
	return where(c.Nodes, func(n Node) bool {
		return n.Replica == from.Replica && n.Region == from.Region && !slices.Contains(s.Nodes, n.Name)
	})
}

// replacement is where the copy on a node should go, or "". It goes back to a node that it is leaving only if there is no other.
func (c *Cluster) replacement(s *Namespace, from Node) string {
	candidates, holders := where(c.neighbours(s, from), Node.takesCopies), c.inPool(from.pool(), without(s.Nodes, from.Name))
	return cmp.Or(c.best(where(candidates, func(n Node) bool { return !s.Lists(n.Name) }), holders), c.best(candidates, holders))
}

// Place adds a new namespace on the nodes that it names, and on the best others until each pool has its copies or no node is left.
// It returns the nodes, and the voter among them that should lead.
func (c *Cluster) Place(s Namespace) (nodes []string, leader string, err error) {
	for _, p := range c.pools() {
		for len(c.inPool(p, s.Nodes)) < s.Replicas {
			next := c.addition(&s, p)
			if next == "" {
				break
			}
			s.begin(Move{To: next})
		}
	}
	voters := c.inPool(pool{}, s.Nodes)
	if len(voters) == 0 {
		return nil, "", errors.New("no node of the primary region can take a copy now: each is down, stopping or short of disk")
	}
	leaders := c.leaders()
	s.Leader = slices.MinFunc(voters, func(a, b Node) int { return cmp.Compare(leaders[a.Name], leaders[b.Name]) }).Name
	c.Namespaces = append(c.Namespaces, s)
	return s.Nodes, s.Leader, nil
}

// CheckReplicas refuses more copies than there are voters to hold them.
func (c *Cluster) CheckReplicas(replicas int) error {
	if voters := len(where(c.Nodes, func(n Node) bool { return !n.Replica })); replicas > voters {
		return fmt.Errorf("%d copies need as many nodes, and the primary region has %d", replicas, voters)
	}
	return nil
}

// Assign moves a namespace to the nodes that an operator has named, whose number in a pool becomes its number of copies.
// A pool of which no node is named is left as it is.
func (c *Cluster) Assign(s *Namespace, names []string) error {
	for i, name := range names {
		switch node, isMember := c.node(name); {
		case !isMember:
			return c.unknownNode(name)
		case slices.Contains(names[:i], name):
			return fmt.Errorf("the node %s is named twice", name)
		case !node.takesCopies() && !slices.Contains(s.Nodes, name):
			return fmt.Errorf("the node %s can take no copy now: it %s", name, cmp.Or(node.Unfit, "does not answer"))
		}
	}
	pools := where(c.pools(), func(p pool) bool { return len(c.inPool(p, names)) > 0 })
	if len(pools) == 0 {
		return errors.New("name at least one node")
	}
	replicas := len(c.inPool(pools[0], names))
	if !all(pools, func(p pool) bool { return len(c.inPool(p, names)) == replicas }) {
		return errors.New("name the same number of nodes in each region, or those of one region only")
	}
	if pools[0].replica && s.Replicas != replicas {
		return fmt.Errorf("a secondary region has as many copies as the primary, which is %d", s.Replicas)
	}
	s.Replicas = replicas
	for _, p := range pools {
		for _, node := range c.inPool(p, s.Nodes) {
			if !slices.Contains(names, node.Name) {
				s.begin(Move{From: node.Name})
			}
		}
	}
	for _, name := range names {
		s.begin(Move{To: name})
	}
	return nil
}

func (c *Cluster) unknownNode(name string) error {
	var names []string
	for _, node := range c.Nodes {
		names = with(names, node.Name)
	}
	return fmt.Errorf("no node is named %.100q: the members are %s", name, strings.Join(names, ", "))
}
