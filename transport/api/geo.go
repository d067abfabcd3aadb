package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"raftbus/broker"
	"raftbus/broker/duration"
	"raftbus/cluster"
	"raftbus/cluster/directory"
	"raftbus/cluster/geo"
	"raftbus/cluster/member"
	"raftbus/fsm/model"
)

// GeoStatus is the answer to GET /$api/geo.
type GeoStatus struct {
	geo.Status
	// Namespaces has all of them, if the request was for all and there is more than default.
	Namespaces []cluster.NamespaceRegions `json:"namespaces,omitempty"`
	// HalfPromoted says which region is the primary of which namespaces, if they differ.
	HalfPromoted string `json:"halfPromoted,omitempty"`
}

// MaxLag is the body of PUT /$api/geo/max-lag.
type MaxLag struct {
	// MaxLag is "none", "0" or a duration such as "30s".
	MaxLag string `json:"maxLag"`
}

// Promotion is the body of POST /$api/geo/promote.
type Promotion struct {
	Region string `json:"region"`
	Force  bool   `json:"force"`
}

// Fence is the body of POST /$api/geo/fence. It repeats the Region and Generation of a GeoStatus,
// since behind a load balancer the request may reach the other region than the one that was meant.
type Fence struct {
	Region     string `json:"region"`
	Generation uint64 `json:"generation"`
	Lift       bool   `json:"lift"`
}

// FenceResult is its answer.
type FenceResult = geo.FenceResult

// OpenOnStandby reports whether a replica or a fenced node answers requests for a path.
func OpenOnStandby(path string) bool {
	endpoint, _, _ := strings.Cut(strings.TrimPrefix(path, Prefix), "/")
	return slices.Contains([]string{"status", "geo", "ca", "whoami", "backup", "prepare-stop"}, endpoint)
}

// ParseMaxLag reads "none", "0" or a duration.
func ParseMaxLag(text string) (time.Duration, error) {
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "none":
		return geo.NoMaxLag, nil
	case "0", "0s":
		return 0, nil
	}
	const longest = 365 * 24 * time.Hour
	span, err := duration.Parse(text)
	if err != nil || span.Std() < time.Second || span.Std() > longest {
		return 0, invalid("The maximum lag %.100q is not none, 0, or a duration from 1s to a year, such as 30s or 5m.", text)
	}
	return span.Std(), nil
}

// handleRegions serves endpoints that check rights against this node's own state, since they must work without a quorum.
func (s *server) handleRegions() {
	s.handle(http.MethodGet, "geo", s.geoStatus)
	s.handle(http.MethodPut, "geo/max-lag", forOperators(s.setMaxLag))
	s.handle(http.MethodPost, "geo/promote", forOperators(s.promote))
	s.handle(http.MethodPost, "geo/fence", forOperators(s.fence))
}

// forOperators demands the Manage right on the namespace, whatever path the request names.
func forOperators[Body any](serve func(*broker.Client, *http.Request, *Body) (any, error)) endpoint {
	withRequest := withBody(model.ManageRight, serve)
	return func(caller *broker.Client, r *http.Request) (any, error) {
		if err := caller.Credentials.CheckLocally(model.Path{}, model.ManageRight); err != nil {
			return nil, err
		}
		return withRequest(caller, r)
	}
}

func (s *server) geoStatus(caller *broker.Client, r *http.Request) (any, error) {
	if err := caller.Credentials.CheckLocally(model.Path{}, model.AnyRight); err != nil {
		return nil, err
	}
	namespaces, err := s.otherNamespacesMeant(r)
	if err != nil {
		return nil, err
	}
	if len(namespaces) == 1 {
		status, err := s.Host.RegionStatusOf(r.Context(), namespaces[0])
		return GeoStatus{Status: status}, err
	}
	var status GeoStatus
	var asking sync.WaitGroup
	if len(namespaces) > 1 {
		asking.Go(func() { status.Namespaces = s.Host.RegionsOf(s.Host.Reports(r.Context())) })
	}
	status.Status = s.Cluster.Regions().Reporter.Status(r.Context())
	asking.Wait()
	status.HalfPromoted = cluster.HalfPromoted(status.Namespaces)
	return status, nil
}

// otherNamespacesMeant lists the namespaces that a request is for, or none if it is for the caller's own alone.
func (s *server) otherNamespacesMeant(r *http.Request) ([]directory.Record, error) {
	own, name := s.Cluster.Record().Name, r.URL.Query().Get("namespace")
	named, all := r.URL.Query().Has("namespace"), s.Host.Served()
	switch at := slices.IndexFunc(all, func(record directory.Record) bool { return record.Name == name }); {
	case name == own || !named && (len(all) == 1 || !s.Cluster.IsDefault()):
		return nil, nil
	case !s.Cluster.IsDefault():
		return nil, model.Errorf(broker.Unauthorized, "Only a key of the namespace default can name another namespace.")
	case !named:
		return all, nil
	case at < 0:
		return nil, model.Errorf(model.NotFound, "There is no namespace %.100q.", name)
	default:
		return all[at : at+1], nil
	}
}

// order has the namespaces that the request is for carry the order out, and fails unless all of them have.
func (s *server) order(r *http.Request, order cluster.RegionOrder) (FenceResult, error) {
	namespaces, err := s.otherNamespacesMeant(r)
	if err != nil {
		return FenceResult{}, err
	}
	if len(namespaces) == 0 {
		return s.Cluster.Obey(r.Context(), order)
	}
	result := FenceResult{Done: []string{}, Missed: []string{}}
	var failures []string
	for _, outcome := range s.Host.OrderRegions(r.Context(), order, namespaces) {
		result.Done = append(result.Done, outcome.Fence.Done...)
		for _, missed := range outcome.Fence.Missed {
			result.Missed = append(result.Missed, "namespace "+outcome.Namespace+", "+missed)
		}
		if outcome.Err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", outcome.Namespace, outcome.Err))
		}
	}
	result.Done = member.Distinct(result.Done)
	switch failed := len(failures); {
	case failed > 0:
		const named = 5
		return result, fmt.Errorf("%d of %d namespaces did this and %d did not, so see `raftbus geo status` and repeat the command. %s",
			len(namespaces)-failed, len(namespaces), failed, strings.Join(failures[:min(failed, named)], ". "))
	case order.Action == cluster.Fence && len(result.Done) == 0:
		return result, fmt.Errorf("%s is the primary of no namespace: name a node of the primary that is to stop, with --node", order.Region)
	}
	return result, nil
}

func (s *server) setMaxLag(caller *broker.Client, r *http.Request, body *MaxLag) (any, error) {
	limit, err := ParseMaxLag(body.MaxLag)
	if err != nil {
		return nil, err
	}
	_, err = s.order(r, cluster.RegionOrder{Action: cluster.SetMaxLag, MaxLag: limit})
	return auditOutcome(caller, "set the maximum lag", auditTarget(r, body.MaxLag), body, err)
}

func (s *server) promote(caller *broker.Client, r *http.Request, body *Promotion) (any, error) {
	action, order := "promote a region", cluster.RegionOrder{Action: cluster.Promote, Region: body.Region}
	if body.Force {
		action, order.Action = "promote a region by force", cluster.Force
	}
	_, err := s.order(r, order)
	return auditOutcome(caller, action, auditTarget(r, body.Region), body, err)
}

func (s *server) fence(caller *broker.Client, r *http.Request, body *Fence) (any, error) {
	seen := geo.Status{Node: s.Cluster.Name(), Region: s.Cluster.Regions().Name(), Generation: s.Cluster.Generation()}
	namespaces, err := s.otherNamespacesMeant(r)
	if len(namespaces) == 1 {
		seen, err = s.Host.RegionStatusOf(r.Context(), namespaces[0])
	}
	if err != nil {
		return nil, err
	}
	if body.Region != seen.Region || body.Generation != seen.Generation {
		return nil, model.Errorf(model.Conflict, "The request reached %s, which is in region %q and generation %d. Nothing was changed. Name a node with --node.",
			seen.Node, seen.Region, seen.Generation)
	}
	action, order := "fence a region", cluster.RegionOrder{Action: cluster.Fence, Region: body.Region}
	if body.Lift {
		action, order.Action = "lift a region's fence", cluster.LiftFence
	}
	result, err := s.order(r, order)
	return auditOutcome(caller, action, auditTarget(r, body.Region), result, err)
}

// auditTarget adds the namespace that a request names.
func auditTarget(r *http.Request, target string) string {
	if name := r.URL.Query().Get("namespace"); name != "" {
		return target + " for " + name
	}
	return target
}
