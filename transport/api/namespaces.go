package api

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"raftbus/broker"
	"raftbus/cluster/placement"
	"raftbus/cluster/placement/plan"
	"raftbus/fsm/model"
)

// creationWait is how long a request waits for a new namespace to be ready.
const creationWait = 15 * time.Second

// The bodies of the endpoints for namespaces.
type (
	Namespace         = placement.Namespace
	NamespaceChange   = placement.Change
	NamespaceContents = placement.Contents
	NamespaceKeys     = placement.Keys
	Moves             = plan.Progress
)

// NamespaceList has default first, and the others by name.
type NamespaceList struct {
	Namespaces []Namespace `json:"namespaces"`
}

// NewNamespace is still in the state "creating" if that takes long. Its key is good in either case.
type NewNamespace struct {
	Namespace
	PrimaryKey string `json:"primaryKey"`
}

// handleNamespaces serves what creates, changes and places namespaces. Each line's comment has the body and the answer.
func (s *server) handleNamespaces() {
	const get, post = http.MethodGet, http.MethodPost
	s.manage(get, "namespaces", s.listNamespaces)                                                   // -> NamespaceList
	s.manage(get, "namespace", s.showNamespace, "name")                                             // -> Namespace
	s.manage(post, "namespace", withBody(model.ManageRight, s.createNamespace), "name")             // NamespaceChange -> NewNamespace
	s.manage(http.MethodPatch, "namespace", withBody(model.ManageRight, s.updateNamespace), "name") // NamespaceChange -> Namespace
	s.manage(http.MethodDelete, "namespace", s.deleteNamespace, "name", "id", "entities", "messages")
	s.manage(get, "namespace-contents", s.namespaceContents, "name")            // -> NamespaceContents
	s.manage(get, "namespace-key", s.namespaceKeys, "name")                     // -> NamespaceKeys
	s.manage(get, "entities-file", s.exportNamespaces, "withKeys")              // -> an entities file with every namespace
	s.manage(post, "namespace-restore", s.restoreNamespace, "name", "settings") // a backup -> RestoredNamespace
	s.manage(post, "rebalance", s.rebalance, "dryRun")                          // -> Moves
	s.manage(post, "vacate-node", s.vacateNode, "name", "dryRun")               // -> Moves
}

// manage serves an endpoint to those who have the Manage right on all of default.
func (s *server) manage(method, pattern string, serve endpoint, parameters ...string) {
	s.handle(method, pattern, func(caller *broker.Client, r *http.Request) (any, error) {
		if err := s.checkManagesCluster(caller, r); err != nil {
			return nil, err
		}
		return strictly(serve, parameters...)(caller, r)
	})
}

func (s *server) checkManagesCluster(caller *broker.Client, r *http.Request) error {
	if err := caller.Credentials.CheckWithBarrierIfRefused(r.Context(), model.Path{}, model.ManageRight); err != nil {
		return err
	}
	return s.onlyDefault()
}

// namespaceOf ignores case, as a host name does.
func namespaceOf(r *http.Request) string { return strings.ToLower(nameOf(r)) }

func hostOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.Host)
	return cmp.Or(host, r.Host)
}

func (s *server) listNamespaces(_ *broker.Client, r *http.Request) (any, error) {
	return NamespaceList{s.Namespaces.List(r.Context())}, nil
}

func (s *server) showNamespace(_ *broker.Client, r *http.Request) (any, error) {
	return s.Namespaces.Show(r.Context(), namespaceOf(r))
}

func (s *server) createNamespace(caller *broker.Client, r *http.Request, change *NamespaceChange) (any, error) {
	change.Via = hostOf(r)
	record, err := s.Namespaces.Create(r.Context(), namespaceOf(r), broker.NewKey(), *change)
	if _, err := auditOutcome(caller, "create namespace", namespaceOf(r), nil, err); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), creationWait)
	defer cancel()
	created, err := s.Namespaces.AwaitReady(ctx, record.Name)
	return NewNamespace{created, record.RootKey}, err
}

func (s *server) updateNamespace(caller *broker.Client, r *http.Request, change *NamespaceChange) (any, error) {
	change.Via = hostOf(r)
	updated, err := s.Namespaces.Update(r.Context(), namespaceOf(r), *change)
	return auditOutcome(caller, "update namespace", namespaceOf(r), updated, err)
}

func (s *server) deleteNamespace(caller *broker.Client, r *http.Request) (any, error) {
	const unlimited = placement.Unlimited
	q := queryOf(r)
	var confirmed *NamespaceContents
	if q.Has("id") {
		confirmed = &NamespaceContents{ID: q.Get("id"), Entities: q.number("entities", unlimited, unlimited), Messages: q.number("messages", unlimited, unlimited)}
	} else if q.Has("entities") || q.Has("messages") {
		q.err = invalid("entities and messages go with id.")
	}
	if q.err != nil {
		return nil, q.err
	}
	return auditOutcome(caller, "delete namespace", namespaceOf(r), struct{}{}, s.Namespaces.Delete(r.Context(), namespaceOf(r), confirmed))
}

func (s *server) namespaceContents(_ *broker.Client, r *http.Request) (any, error) {
	return s.Namespaces.Contents(r.Context(), namespaceOf(r))
}

func (s *server) namespaceKeys(caller *broker.Client, r *http.Request) (any, error) {
	// A key that was taken away a moment ago must not get another.
	if err := caller.Credentials.CheckAfterBarrier(r.Context(), model.Path{}, model.ManageRight); err != nil {
		return nil, err
	}
	keys, err := s.Namespaces.Keys(r.Context(), namespaceOf(r))
	return auditOutcome(caller, "show namespace key", namespaceOf(r), keys, err)
}

func (s *server) rebalance(caller *broker.Client, r *http.Request) (any, error) {
	return moveCopies(caller, r, "rebalance", s.Namespaces.Rebalance)
}

func (s *server) vacateNode(caller *broker.Client, r *http.Request) (any, error) {
	return moveCopies(caller, r, "vacate node", func(ctx context.Context, dryRun bool) (Moves, error) {
		return s.Namespaces.Vacate(ctx, nameOf(r), dryRun)
	})
}

func (s *server) removeNode(ctx context.Context, name string) error {
	if err := s.Namespaces.CheckVacant(ctx, name); err != nil {
		return err
	}
	return s.Cluster.RemoveNode(ctx, name)
}

func moveCopies(caller *broker.Client, r *http.Request, action string, begin func(ctx context.Context, dryRun bool) (Moves, error)) (any, error) {
	q := queryOf(r)
	dryRun := q.flag("dryRun")
	if q.err != nil {
		return nil, q.err
	}
	moves, err := begin(r.Context(), dryRun)
	for _, move := range moves.Begun {
		caller.Audit(action, move.Namespace, "from", move.From, "to", move.To, "finished", err == nil)
	}
	return Moves{Begun: listed(moves.Begun), Moving: listed(moves.Moving), Planned: listed(moves.Planned), Waiting: listed(moves.Waiting)}, err
}
