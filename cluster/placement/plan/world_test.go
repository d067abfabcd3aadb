package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// world plays the nodes and the groups: copies join where the directory names them, and leave when Removable says so.
type world struct {
	Cluster
	t      *testing.T
	random *rand.Rand
}

// eachWorld runs a test on clusters of many shapes. A subtest's name is its seed.
func eachWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
			zones, secondary := w.random.IntN(4), w.random.IntN(2)*(1+w.random.IntN(4))
			for i := range 1 + w.random.IntN(7) {
				w.addNode(Node{Region: "east", Zone: zoneOf(i, zones)})
			}
			for i := range secondary {
				w.addNode(Node{Region: "west", Zone: zoneOf(i, zones), Replica: true})
			}
			for range 1 + w.random.IntN(12) {
				w.create([]int{1, 2, 3, 3, 3, 5}[w.random.IntN(6)])
			}
			w.settle()
			test(w)
		})
	}
}

func zoneOf(i, zones int) string {
	if zones == 0 {
		return ""
	}
	return fmt.Sprint("z", i%zones)
}

// newWorld has voters n1, n2 and so on, and three copies of each of the namespaces s1, s2 and so on.
func newWorld(t *testing.T, nodes, namespaces int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(1, 0))}
	for range nodes {
		w.addNode(Node{})
	}
	for range namespaces {
		w.create(3)
	}
	w.settle()
	return w
}

func (w *world) addNode(node Node) {
	node.Name, node.Steady = fmt.Sprint("n", len(w.Nodes)+1), true
	w.Nodes = append(w.Nodes, node)
}

func (w *world) create(replicas int) {
	name := fmt.Sprint("s", len(w.Namespaces)+1)
	_, leader, err := w.Place(Namespace{Name: name, Replicas: replicas, Bytes: w.random.Int64N(100)})
	if err != nil {
		w.t.Fatal(err)
	}
	w.namespace(name).Members = []Member{{ID: leader, Node: leader, Full: true, Healthy: true}}
}

func (w *world) set(name string, presence Presence) {
	w.Nodes[slices.IndexFunc(w.Nodes, func(n Node) bool { return n.Name == name })].Presence = presence
	w.elect()
}

func (w *world) voters(s *Namespace) []Member {
	return where(s.Members, func(m Member) bool {
		node, _ := w.node(m.Node)
		return m.Full && !node.Replica
	})
}

// tolerance is negative without a quorum.
func (w *world) tolerance(s *Namespace) int {
	voters := w.voters(s)
	return len(where(voters, func(m Member) bool { return m.Healthy })) - (len(voters)/2 + 1)
}

func (w *world) elect() {
	for i := range w.Namespaces {
		s := &w.Namespaces[i]
		for j := range s.Members {
			s.Members[j].Healthy = w.isUp(s.Members[j].Node)
		}
		if w.tolerance(s) < 0 {
			s.Leader = ""
		} else if !s.CountsOn(s.Leader) {
			s.Leader = where(w.voters(s), func(m Member) bool { return m.Healthy })[0].Node
		}
	}
}

// step lets each group make one change, and reports whether anything happened.
func (w *world) step() (changed bool) {
	before := fmt.Sprint(w.Namespaces)
	w.checkMoves(w.Upkeep())
	for i := range w.Namespaces {
		s := &w.Namespaces[i]
		if gone, found := w.Removable(s); found {
			w.remove(s, gone)
		} else if s.Leader != "" {
			w.admit(s)
		}
	}
	w.elect()
	return before != fmt.Sprint(w.Namespaces)
}

func (w *world) admit(s *Namespace) {
	for _, name := range where(s.Nodes, w.isUp) {
		if at := slices.IndexFunc(s.Members, func(m Member) bool { return m.Node == name }); at < 0 {
			s.Members = append(s.Members, Member{ID: name, Node: name})
			return
		} else if !s.Members[at].Full {
			s.Members[at].Full = true
			return
		}
	}
}

// remove checks that a group is left with all the tolerance that it had, or that its number of copies can give.
func (w *world) remove(s *Namespace, gone Member) {
	before := w.tolerance(s)
	s.Members = where(s.Members, func(m Member) bool { return m != gone })
	if after, wanted := w.tolerance(s), (len(w.inPool(pool{}, s.Nodes))-1)/2; after < min(before, wanted) {
		w.t.Fatalf("removing %s took the tolerance from %d to %d: %+v", gone.Node, before, after, s)
	}
}

func (w *world) checkMoves(moves []Move) {
	for _, move := range moves {
		from, known := w.node(move.From)
		to, _ := w.node(move.To)
		if move.To != "" && (!to.takesCopies() || known && from.Region != to.Region) {
			w.t.Fatalf("%+v goes from %+v to %+v", move, from, to)
		}
	}
}

func (w *world) settle() {
	for steps := 0; w.step(); steps++ {
		if steps > 1000 {
			w.t.Fatalf("the cluster never comes to rest: %+v", w.Cluster)
		}
	}
}

// checkWhole wants every namespace settled, with its number of copies in each pool, or one on every node.
func (w *world) checkWhole() {
	w.t.Helper()
	for i := range w.Namespaces {
		s := &w.Namespaces[i]
		for _, p := range w.pools() {
			size := len(where(w.Nodes, func(n Node) bool { return n.pool() == p }))
			if got := len(w.inPool(p, s.Nodes)); got != min(s.Replicas, size) || !s.Settled() {
				w.t.Fatalf("%d copies in the pool %v of %d nodes: %+v", got, p, size, s)
			}
		}
	}
}

// drive asks again and again, as the command line does, and returns how many rounds that took.
func (w *world) drive(ask func() Progress) (rounds int) {
	for ; rounds < 1000; rounds++ {
		progress := ask()
		w.checkMoves(progress.Planned)
		if len(progress.Moving)+len(progress.Planned) == 0 {
			return rounds
		}
		for _, node := range w.Nodes {
			arriving := where(w.Namespaces, func(s Namespace) bool { return slices.Contains(s.Nodes, node.Name) && !s.isFull(node.Name) })
			if len(arriving) > maxArrivals {
				w.t.Fatalf("%d copies are on their way to %s", len(arriving), node.Name)
			}
		}
		w.step()
	}
	w.t.Fatalf("the moves never end: %+v", w.Cluster)
	return rounds
}
