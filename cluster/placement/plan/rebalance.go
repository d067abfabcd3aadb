package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Progress is how far a rebalance, or the emptying of a node, has come. It is done when nothing is moving or planned.
type Progress struct {
	// Begun are those of Moving that this very call has begun.
	Begun   []Move `json:"begun"`
	Moving  []Move `json:"moving"`
	Planned []Move `json:"planned"`
	// Waiting says which namespaces cannot be moved now, and why.
	Waiting []string `json:"waiting"`
}

// Rebalance plans the moves that spread the copies over zones and even out the nodes. Unless it is a dry run, it begins the first few.
func (c *Cluster) Rebalance(dryRun bool) Progress {
	progress := Progress{Planned: c.evenOut()}
	// A later move may make sense only after an earlier one, so none is begun out of turn.
	for !dryRun && len(progress.Planned) > 0 && c.tryToBegin(progress.Planned[0]) {
		progress.Begun, progress.Planned = append(progress.Begun, progress.Planned[0]), progress.Planned[1:]
	}
	for i := range c.Namespaces {
		s := &c.Namespaces[i]
		if obstacle := c.obstacle(s); obstacle != "" {
			progress.Waiting = append(progress.Waiting, s.Name+" "+obstacle)
		} else if !s.Settled() {
			progress.Moving = append(progress.Moving, s.underWay())
		}
	}
	return progress
}

func (c *Cluster) namespace(name string) *Namespace {
	return &c.Namespaces[slices.IndexFunc(c.Namespaces, func(s Namespace) bool { return s.Name == name })]
}

func (c *Cluster) tryToBegin(move Move) bool {
	s := c.namespace(move.Namespace)
	if !s.Settled() || !c.hasRoomForArrival(move.To) {
		return false
	}
	s.begin(move)
	return true
}

// obstacle says why a namespace will not settle by itself, or is empty.
func (c *Cluster) obstacle(s *Namespace) string {
	if !s.changeable() {
		return cmp.Or(s.Busy, "has no leader")
	}
	if down := where(s.Nodes, func(name string) bool { return !c.isUp(name) }); len(down) > 0 {
		return fmt.Sprintf("has a copy on %s, which does not answer", down[0])
	}
	return ""
}

func (s *Namespace) underWay() Move {
	arriving := where(s.Nodes, func(name string) bool { return !s.CountsOn(name) })
	return Move{Namespace: s.Name, From: strings.Join(s.Leaving, ","), To: strings.Join(arriving, ",")}
}

// evenOut ends, because each move lowers the crowding, or leaves it and brings two nodes' loads closer together.
func (c *Cluster) evenOut() (moves []Move) {
	draft := Cluster{Nodes: c.Nodes, Namespaces: slices.Clone(c.Namespaces)}
	var movable []*Namespace
	for i := range draft.Namespaces {
		if s := &draft.Namespaces[i]; s.Settled() {
			movable = append(movable, s)
		}
	}
	// Of equally good moves the first is taken, so that is the one with least to copy.
	slices.SortStableFunc(movable, func(a, b *Namespace) int { return cmp.Compare(a.Bytes, b.Bytes) })
	for {
		at, move := draft.bestMove(movable)
		if at < 0 {
			return moves
		}
		moved := movable[at]
		moved.begin(move)
		moves = append(moves, move)
		// A namespace makes one move at a time, so the others go first.
		movable = append(slices.Delete(movable, at, at+1), moved)
	}
}

func (c *Cluster) bestMove(movable []*Namespace) (at int, best Move) {
	loads := c.loads()
	at, most := -1, []int{0, 1}
	for i, s := range movable {
		for _, name := range s.Nodes {
			from, _ := c.node(name)
			others := c.inPool(from.pool(), without(s.Nodes, name))
			for _, to := range where(c.neighbours(s, from), Node.takesCopies) {
				gain := []int{crowding(from, others) - crowding(to, others), loads[name].copies - loads[to.Name].copies}
				if slices.Compare(gain, most) > 0 {
					at, most, best = i, gain, Move{Namespace: s.Name, From: name, To: to.Name}
				}
			}
		}
	}
	return at, best
}

// Vacate plans to move every copy off a node. Unless it is a dry run, it begins the first few moves.
// It fails, and begins none, if a copy has nowhere to go.
func (c *Cluster) Vacate(name string, dryRun bool) (Progress, error) {
	node, isMember := c.node(name)
	if !isMember {
		return Progress{}, c.unknownNode(name)
	}
	var progress Progress
	var moves []Move
	draft := Cluster{Nodes: c.Nodes, Namespaces: slices.Clone(c.Namespaces)}
	for i := range draft.Namespaces {
		s := &draft.Namespaces[i]
		switch {
		case !s.Lists(name) && !s.isMember(name):
		case s.Busy != "":
			return Progress{}, fmt.Errorf("the namespace %s %s, so its copy on %s cannot move yet", s.Name, s.Busy, name)
		case s.Leader == "":
			return Progress{}, fmt.Errorf("the namespace %s has no leader, so its copy on %s cannot move: start its nodes (%s), recover it or delete it",
				s.Name, name, strings.Join(s.Nodes, ", "))
		case !slices.Contains(s.Nodes, name):
			progress.Moving = append(progress.Moving, s.underWay())
			if obstacle := c.obstacle(s); obstacle != "" {
				progress.Waiting = append(progress.Waiting, s.Name+" "+obstacle)
			}
		default:
			move := Move{Namespace: s.Name, From: name, To: draft.replacement(s, node)}
			if err := draft.checkWayOut(s, node, move); err != nil {
				return Progress{}, err
			}
			s.begin(move)
			moves = append(moves, move)
		}
	}
	for _, move := range moves {
		if dryRun || move.To != "" && !c.hasRoomForArrival(move.To) {
			progress.Planned = append(progress.Planned, move)
			continue
		}
		c.namespace(move.Namespace).begin(move)
		progress.Begun, progress.Moving = append(progress.Begun, move), append(progress.Moving, move)
	}
	return progress, nil
}

// checkWayOut lets a copy go without a replacement in two cases. One on a node that is down is
// missing already. And a secondary region that is being given up has fewer nodes with each removal.
func (c *Cluster) checkWayOut(s *Namespace, node Node, move Move) error {
	neighbours := c.neighbours(s, node)
	switch {
	case move.To != "", node.Presence != Up, len(c.inPool(node.pool(), s.Nodes)) > s.Replicas:
		return nil
	case len(neighbours) > 0:
		return fmt.Errorf("the copy of the namespace %s on %s has nowhere to go now: %s %s",
			s.Name, node.Name, neighbours[0].Name, cmp.Or(neighbours[0].Unfit, "does not answer"))
	case node.Replica:
		return nil
	}
	remedy := "add a node"
	if left := len(c.inPool(node.pool(), s.Nodes)) - 1; left > 0 {
		remedy += fmt.Sprintf(", or run `raftbus namespace update %s --replicas %d`", s.Name, left)
	}
	return fmt.Errorf("the copy of the namespace %s on %s has nowhere to go, since its region has no node without one: %s", s.Name, node.Name, remedy)
}
