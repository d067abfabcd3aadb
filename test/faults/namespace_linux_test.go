package faults

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"

	"raftbus/cmd/raftbus/client"
	"raftbus/test/faults/history"
	"raftbus/test/faults/lean"
	"raftbus/test/faults/workload"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

// tenantRate is about the messages that are sent in a second to each namespace but default.
const tenantRate = 150

// namespace is one namespace of a run, with clients and a history of its own.
type namespace struct {
	run             *run
	name, host, key string
	history         *history.History
	load            *workload.Workload
}

// everyNamespace includes those that have been deleted.
func (r *run) everyNamespace() []*namespace {
	return slices.Concat([]*namespace{r.namespace}, r.tenants, r.finished)
}

func (s *namespace) connectionString(n *node) string {
	_, port, _ := net.SplitHostPort(n.address)
	return fmt.Sprintf("Endpoint=sb://%s:%s;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true", s.host, port, harness.KeyName, s.key)
}

// call invokes an endpoint of the JSON API through a node. in and out may be nil.
func (s *namespace) call(n *node, method, endpoint string, in, out any) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*lean.Patience)
	defer cancel()
	c, err := client.New(client.Config{ConnectionString: s.connectionString(n), Node: n.address})
	if err != nil {
		return err
	}
	defer c.HTTP.CloseIdleConnections()
	return c.Call(ctx, method, endpoint, in, out)
}

func (s *namespace) await(invariant, what string, check func() error) {
	s.run.await(invariant, what+" in "+s.name, check)
}

func (s *namespace) startLoad() {
	r, first := s.run, s.run.nodes()[0]
	s.load = workload.Start(workload.Config{
		History: s.history, Host: s.host, Key: s.key, Addresses: r.addresses, SDKConnectionString: s.connectionString(first), SDKAddress: first.address,
		BodyBytes: cmp.Or(r.bodyBytes, 128), Logger: r.log.With("namespace", s.name),
	})
}

func (s *namespace) pin() {
	s.await("I11", "the pinned message to be sent", func() error { return s.load.Pin(s.run.serving()[0].address) })
}

func (s *namespace) check() []history.Violation {
	violations := s.history.Check()
	for i := range violations {
		violations[i].Text = "in " + s.name + ": " + violations[i].Text
	}
	return violations
}

// describe is for a namespace other than default.
func (s *namespace) describe(n *node) (described api.Namespace, err error) {
	err = n.call(http.MethodGet, "namespace?name="+s.name, nil, &described)
	return described, err
}

// folders are those of the namespace's copies on a node.
func (s *namespace) folders(n *node) []string {
	found, _ := filepath.Glob(filepath.Join(n.data(), "namespaces", s.name+"-*"))
	return slices.DeleteFunc(found, func(path string) bool { return filepath.Ext(path) != "" })
}

// awaitWhole waits until the namespace has all its copies and no others, and takes a send through each node that serves.
func (s *namespace) awaitWhole() (described api.Namespace) {
	r := s.run
	s.await("I11", "every copy to be a healthy member", func() (err error) {
		for _, n := range r.nodes() {
			n.start()
		}
		if described, err = s.describe(r.serving()[0]); err != nil {
			return err
		}
		whole := len(described.Leaving) == 0 && len(described.Copies) == len(described.Nodes) && len(described.Nodes) >= described.Replicas
		for _, found := range described.Copies {
			whole = whole && found.Healthy && found.Role != "joining"
		}
		if !whole {
			return fmt.Errorf("it is %+v", described)
		}
		for _, n := range r.nodes() {
			if folders := s.folders(n); (len(folders) == 1) != slices.Contains(described.Nodes, n.name) {
				return fmt.Errorf("it is on %v, and %s has the folders %v", described.Nodes, n.name, folders)
			}
		}
		return nil
	})
	s.awaitService(r.serving()...)
	return described
}

func (s *namespace) awaitService(nodes ...*node) {
	for _, n := range nodes {
		s.await("I11", "a send through "+n.name, func() error { return s.load.Probe(n.address) })
	}
}

// finish is run.finish for a namespace other than default.
func (s *namespace) finish() {
	s.awaitEveryFeature()
	s.load.StopSending()
	s.compareScans()
	s.load.Drain()
	s.awaitDrained(s.run.nodes()[0], workload.Pinned)
	s.drainPinned()
}

// tryKeysElsewhere offers one namespace's key to another, through any node, over AMQP and HTTP.
func (r *run) tryKeysElsewhere() {
	all := r.everyNamespace()
	if len(all) == 1 {
		return
	}
	owner, n := pick(r, all...), pick(r, r.serving()...)
	for _, other := range slices.Concat([]*namespace{r.namespace}, r.tenants) {
		if other == owner {
			continue
		}
		intruder := &namespace{run: r, host: other.host, key: owner.key}
		if _, err := intruder.entity(n, workload.Backlog); err == nil {
			r.abort("I14", "the key of %s reads a queue of %s through %s", owner.name, other.name, n.name)
		}
		if conn, err := lean.DialHost(r.t.Context(), n.address, other.host, harness.KeyName, owner.key); err == nil {
			conn.Close()
			r.abort("I14", "the key of %s signs in to %s through %s", owner.name, other.name, n.name)
		}
	}
}
