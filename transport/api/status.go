package api

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"raftbus/broker"
	"raftbus/cluster"
	"raftbus/cluster/directory"
	"raftbus/cluster/operations"
	"raftbus/fsm/model"
)

const askUnsafeSettings = "unsafe-settings"

func (s *server) handleStatus() {
	s.handle(http.MethodGet, "status", s.status)
	s.Cluster.Answer(askUnsafeSettings, func() any { return s.UnsafeSettings() })
}

// status is open to any right, since a client that cannot send wants to know why. Only a caller
// with Manage on default learns of other namespaces, and of unsafe settings, which tell how to get more rights.
func (s *server) status(caller *broker.Client, r *http.Request) (any, error) {
	if err := caller.Credentials.CheckLocally(model.Path{}, model.AnyRight); err != nil {
		return nil, err
	}
	notManager := caller.Credentials.CheckLocally(model.Path{}, model.ManageRight)
	reach, err := s.reach(r)
	if err != nil {
		return nil, err
	}
	var status Status
	if !s.Cluster.IsDefault() || reach.Name != "" && reach.Name != directory.Default {
		if s.Cluster.IsDefault() && notManager != nil {
			return nil, notManager
		}
		status.Namespace = reach.Name
		status.Status, err = s.Operator.Status(r.Context(), reach)
		return status, asRefusal(err)
	}
	var asking sync.WaitGroup
	if notManager == nil {
		asking.Go(func() { status.UnsafeSettings = s.gatherUnsafeSettings(r.Context()) })
	}
	if notManager == nil && reach.Name == "" && r.URL.Query().Get("all") == "true" {
		asking.Go(func() {
			reports := s.Host.Reports(r.Context())
			status.Notices, status.HalfPromoted = operations.NoticesIn(reports), operations.HalfPromoted(s.Operator.Regions(reports))
		})
		if len(s.Host.Directory().Namespaces) > 0 {
			asking.Go(func() { status.Namespaces = s.Namespaces.List(r.Context()) })
		}
	}
	status.Status = s.Cluster.Status(r.Context())
	asking.Wait()
	return status, nil
}

func (s *server) gatherUnsafeSettings(ctx context.Context) (settings []UnsafeSetting) {
	// The rest of the status waits at least this long for a silent node.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, answer := range cluster.AskAll[[]string](ctx, s.Cluster, askUnsafeSettings) {
		for _, problem := range answer.Value {
			if at := slices.IndexFunc(settings, func(known UnsafeSetting) bool { return known.Problem == problem }); at >= 0 {
				settings[at].Nodes = append(settings[at].Nodes, answer.Node)
			} else {
				settings = append(settings, UnsafeSetting{Problem: problem, Nodes: []string{answer.Node}})
			}
		}
	}
	return settings
}
