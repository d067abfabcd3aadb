package faults

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"raftbus/test/faults/workload"
	"raftbus/transport/api"
)

const (
	// rebuildAfter is short, so that the faults which keep a node away for a few seconds also start moves.
	rebuildAfter = 5 * time.Second
	// mostTenants bounds the clients of a run.
	mostTenants = 3
)

// tenantFaults need five voters and namespaces beside default, and so a cluster of their own.
var tenantFaults = []fault{
	{"F15", "create-namespace", 2, createDuringFault},
	{"F15", "move-namespace", 3, moveDuringFault},
	{"F15", "lose-node", 1, loseNode},
	{"F15", "grow-and-shrink", 1, growAndShrink},
	{"F15", "kill-namespace-leader", 2, func(r *run) { r.kill(r.anyTenant().leader()) }},
	{"F15", "isolate-namespace-leader", 1, isolateTenantLeader},
	{"F15", "default-without-quorum", 1, defaultWithoutQuorum},
	{"F15", "damage-copy", 1, damageCopy},
	{"F15", "power-cut-five", 1, func(r *run) { r.powerCut(r.nodes()...) }},
	{"F15", "wipe-host", 1, func(r *run) { r.anyTenant().leader().wipe() }},
}

func (r *run) anyTenant() *namespace { return pick(r, r.tenants...) }

func (r *run) called(names ...string) []*node {
	return slices.DeleteFunc(r.nodes(), func(n *node) bool { return !slices.Contains(names, n.name) })
}

// leader needs the cluster to be whole.
func (s *namespace) leader() (leader *node) {
	s.await("I11", "a leader", func() error {
		described, err := s.describe(s.run.nodes()[0])
		if found := s.run.called(described.Leader); len(found) > 0 {
			leader = found[0]
			return nil
		}
		return errors.Join(err, errors.New("there is none"))
	})
	return leader
}

// createNamespace hands its one request to during. If that took effect, the namespace must become ready with no other.
func (r *run) createNamespace(during func(create func())) {
	name := fmt.Sprint("team", len(r.tenants)+len(r.finished)+1)
	s := &namespace{run: r, name: name, host: name + ".localhost", history: workload.NewHistory()}
	asked := pick(r, r.serving()...)
	var created api.NewNamespace
	create := func() { _ = asked.call(http.MethodPost, "namespace?name="+name, api.NamespaceChange{}, &created) }
	during(create)
	r.mend()
	s.await("I11", "the namespace to be ready", func() error {
		described, err := s.describe(asked)
		if err != nil && strings.Contains(err.Error(), "no namespace") {
			if created.PrimaryKey != "" {
				r.abort("I1", "%s was created, and is gone", name)
			}
			create()
		}
		if err == nil && described.State != "ready" {
			return fmt.Errorf("it is %+v", described)
		}
		return err
	})
	var keys api.NamespaceKeys
	s.await("I11", "the root key", func() error { return asked.call(http.MethodGet, "namespace-key?name="+name, nil, &keys) })
	s.key = cmp.Or(created.PrimaryKey, keys.PrimaryKey)
	s.await("I11", "the entities", func() error {
		return s.call(asked, http.MethodPost, "apply", json.RawMessage(workload.EntitiesFile), nil)
	})
	s.startLoad()
	s.load.Rate.Store(tenantRate)
	r.tenants = append(r.tenants, s)
	s.pin()
}

func createDuringFault(r *run) {
	if len(r.tenants) == mostTenants {
		r.deleteDuringFault(r.anyTenant())
	}
	victims := append(r.nodes(), r.leader())
	r.createNamespace(func(create func()) { r.strikeDuring(victims, create) })
}

// deleteDuringFault drains the namespace first, so that its history can be checked.
func (r *run) deleteDuringFault(s *namespace) {
	s.finish()
	r.tenants, r.finished = slices.DeleteFunc(r.tenants, func(other *namespace) bool { return other == s }), append(r.finished, s)
	asked := pick(r, r.nodes()...)
	remove := func() error { return asked.call(http.MethodDelete, "namespace?name="+s.name, nil, nil) }
	r.strikeDuring(append(r.nodes(), r.leader()), func() { _ = remove() })
	r.mend()
	s.await("I12", "the namespace and its folders to be gone", func() error {
		if described, err := s.describe(asked); err == nil && described.State == "ready" {
			return cmp.Or(remove(), errors.New("the request had not arrived"))
		} else if err == nil || !strings.Contains(err.Error(), "no namespace") {
			return fmt.Errorf("it is %+v (error: %w)", described, err)
		}
		for _, n := range r.nodes() {
			if left, _ := filepath.Glob(filepath.Join(n.data(), "namespaces", s.name+"-*")); len(left) > 0 {
				return fmt.Errorf("%s has %v", n.name, left)
			}
		}
		return nil
	})
}

// moveDuringFault gives a namespace any three nodes, so up to two of its copies move at once.
func moveDuringFault(r *run) {
	s, asked := r.anyTenant(), pick(r, r.nodes()...)
	var change api.NamespaceChange
	for _, at := range r.random.Perm(len(r.nodes()))[:3] {
		change.Nodes = append(change.Nodes, r.nodes()[at].name)
	}
	victims := append(r.called(change.Nodes...), s.leader(), r.leader())
	s.await("I11", "a move to be accepted", func() error { return asked.call(http.MethodPatch, "namespace?name="+s.name, change, nil) })
	r.hold(0, 1500*time.Millisecond)
	r.strikeDuring(victims, func() {})
}

// loseNode keeps a node down until its copies have been rebuilt. It then returns, and must erase them.
func loseNode(r *run) {
	// The SDK's clients are tied to the first node.
	lost := pick(r, r.called(r.anyTenant().awaitWhole().Nodes...)[1:]...)
	r.powerCut(lost)
	for _, s := range r.tenants {
		s.await("I11", "the copy of "+lost.name+" to be rebuilt", func() error {
			described, err := s.describe(r.nodes()[0])
			if err == nil && (slices.Contains(described.Nodes, lost.name) || len(described.Leaving) > 0 || described.FailureTolerance < 1) {
				return fmt.Errorf("it is %+v", described)
			}
			return err
		})
	}
}

// growAndShrink rebalances onto a new node, and then moves the copies off another and removes that.
func growAndShrink(r *run) {
	leaving := pick(r, r.nodes()[1:]...)
	r.addNode()
	r.mend()
	r.moveDuring("rebalance")
	r.moveDuring("vacate-node?name=" + leaving.name)
	r.retire(leaving)
}

// moveDuring asks an endpoint for moves until none is left, with a fault during the first.
func (r *run) moveDuring(endpoint string) {
	step := func() error {
		var moves api.Moves
		if err := r.nodes()[0].call(http.MethodPost, endpoint, nil, &moves); err != nil || len(moves.Moving)+len(moves.Planned)+len(moves.Waiting) == 0 {
			return err
		}
		return fmt.Errorf("the moves are %+v", moves)
	}
	r.strikeDuring(r.nodes(), func() { _ = step() })
	r.mend()
	r.await("I11", endpoint+" to finish", step)
}

func isolateTenantLeader(r *run) {
	s := r.anyTenant()
	leader := s.leader()
	r.isolate(leader)
	s.awaitService(r.except(leader)...)
	r.endPartition()
}

// defaultWithoutQuorum leaves only two nodes of one namespace, and restarts one of those too.
func defaultWithoutQuorum(r *run) {
	s := r.anyTenant()
	left := r.called(s.awaitWhole().Nodes[:2]...)
	killTogether(append(r.except(left...), left[0])...)
	left[0].start()
	s.awaitService(left...)
}

// damageCopy harms one file of one copy.
func damageCopy(r *run) {
	s := r.anyTenant()
	n := s.leader()
	n.kill()
	s.awaitService(r.except(n)...)
	for _, folder := range s.folders(n) {
		path := r.chooseFile(folder)
		r.log.Info("damaging", "file", path)
		pick(r, flipBits, truncate, remove)(r, path)
	}
	r.must(n.disk.WriteBack())
	n.damaged = true
}
