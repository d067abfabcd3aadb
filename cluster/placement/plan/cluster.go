// Package plan decides which nodes hold the copies of each namespace, and which of them leads.
//
// It has no state, clock or I/O. Every decision follows from a Cluster, which the caller puts together from
// the directory and the nodes' reports, so a new leader of `default` carries on where the last one stopped.
package plan

import (
	"slices"
)

// maxArrivals is how many copies may be on their way to one node at a time.
const maxArrivals = 2

// Presence says whether a node answers, and if not, for how long it has not.
type Presence uint8

// The kinds of Presence, from best to worst.
const (
	Up Presence = iota
	// Silent is a node that may only be restarting.
	Silent
	// Away is one that a move does not wait for any longer.
	Away
	// Lost is one whose copies are rebuilt elsewhere.
	Lost
)

// Node is a member of the cluster.
type Node struct {
	Name, Region, Zone string
	// Replica marks a node of a secondary region.
	Replica  bool
	Presence Presence
	// Unfit says why a node that is up should be given neither a copy nor a leader.
	Unfit string
	// Steady means that it has been up for a while, and so is worth a transfer of leadership.
	Steady bool
}

func (n Node) takesCopies() bool { return n.Presence == Up && n.Unfit == "" }

// A pool is the nodes over which a namespace has its number of copies: the voters, or the replicas of one region.
type pool struct {
	replica bool
	region  string
}

func (n Node) pool() pool {
	if n.Replica {
		return pool{true, n.Region}
	}
	return pool{}
}

// Member is a copy as its group's leader lists it.
type Member struct {
	ID, Node string
	// Full is false until a new copy has its vote. A replica needs none.
	Full bool
	// Healthy means that the copy itself says that it has caught up.
	Healthy bool
}

// Namespace is where the directory wants a namespace, and where its group is.
type Namespace struct {
	Name string
	// Replicas is the number of copies in each pool.
	Replicas int
	// Nodes should have a copy. Leaving keep theirs until those of Nodes can do without it.
	Nodes, Leaving []string

	// Leader is a node's name. While it is empty the group has no quorum, and nothing is changed.
	Leader  string
	Members []Member
	// Busy says why the group's members must be left alone for now.
	Busy string
	// LeaderStays means that an operator chose the leader, or that it has only just been elected.
	LeaderStays bool
	Bytes       int64
}

func (s *Namespace) changeable() bool { return s.Leader != "" && s.Busy == "" }

func (s *Namespace) hasMember(node string, condition func(Member) bool) bool {
	return slices.ContainsFunc(s.Members, func(m Member) bool { return m.Node == node && condition(m) })
}

func (s *Namespace) isMember(node string) bool {
	return s.hasMember(node, func(Member) bool { return true })
}

func (s *Namespace) isFull(node string) bool {
	return s.hasMember(node, func(m Member) bool { return m.Full })
}

// CountsOn reports whether a node has a copy that is a full member and has caught up.
func (s *Namespace) CountsOn(node string) bool {
	return s.hasMember(node, func(m Member) bool { return m.Full && m.Healthy })
}

// Lists reports whether the directory has a node among the namespace's, leaving or not.
func (s *Namespace) Lists(node string) bool {
	return slices.Contains(s.Nodes, node) || slices.Contains(s.Leaving, node)
}

// Settled reports whether the group is just what the directory says, and all of it healthy.
func (s *Namespace) Settled() bool {
	return s.changeable() && len(s.Leaving) == 0 && len(s.Members) == len(s.Nodes) && all(s.Nodes, s.CountsOn)
}

// Move takes a copy from one node to another. Without From it adds a copy, and without To it drops one.
type Move struct {
	Namespace string `json:"namespace"`
	From      string `json:"from"`
	To        string `json:"to"`
}

// begin writes new slices, since the old ones may be the directory's.
func (s *Namespace) begin(move Move) {
	s.Nodes, s.Leaving = without(s.Nodes, move.From), without(s.Leaving, move.To)
	if move.From != "" {
		s.Leaving = with(s.Leaving, move.From)
	}
	if move.To != "" {
		s.Nodes = with(s.Nodes, move.To)
	}
}

// Cluster is all that a decision depends on. Those that begin moves change its Namespaces, for the caller to store.
type Cluster struct {
	Nodes      []Node
	Namespaces []Namespace
	// DefaultLeader leads `default`, which is on every node and is never moved.
	DefaultLeader string
}

// node takes one that is no longer a member for lost.
func (c *Cluster) node(name string) (node Node, isMember bool) {
	if at := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name }); at >= 0 {
		return c.Nodes[at], true
	}
	return Node{Name: name, Presence: Lost}, false
}

func (c *Cluster) isUp(name string) bool {
	node, _ := c.node(name)
	return node.Presence == Up
}

// pools has that of the voters first.
func (c *Cluster) pools() []pool {
	pools := []pool{{}}
	for _, node := range c.Nodes {
		if !slices.Contains(pools, node.pool()) {
			pools = append(pools, node.pool())
		}
	}
	return pools
}

// inPool picks the members of the cluster that have one of the names and are in a pool.
func (c *Cluster) inPool(p pool, names []string) []Node {
	return where(c.Nodes, func(n Node) bool { return n.pool() == p && slices.Contains(names, n.Name) })
}

// hasRoomForArrival leaves out the groups without a quorum, whose new copies would keep their turn for ever.
func (c *Cluster) hasRoomForArrival(node string) bool {
	arriving := 0
	for i := range c.Namespaces {
		if s := &c.Namespaces[i]; s.changeable() && slices.Contains(s.Nodes, node) && !s.CountsOn(node) && (!s.isFull(node) || len(s.Leaving) > 0) {
			arriving++
		}
	}
	return arriving < maxArrivals
}

func where[T any](items []T, condition func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !condition(item) })
}

func all[T any](items []T, condition func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !condition(item) })
}

func without(names []string, name string) []string {
	return where(names, func(other string) bool { return other != name })
}

func with(names []string, name string) []string {
	names = append(without(names, name), name)
	slices.Sort(names)
	return names
}
