package api

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"raftbus/broker"
	"raftbus/broker/duration"
	"raftbus/cluster/geo"
	"raftbus/fsm/model"
)

// GeoStatus is the answer to GET /$api/geo.
type GeoStatus = geo.Status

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
	return s.Cluster.Regions().Reporter.Status(r.Context()), nil
}

func (s *server) setMaxLag(caller *broker.Client, r *http.Request, body *MaxLag) (any, error) {
	limit, err := ParseMaxLag(body.MaxLag)
	if err != nil {
		return nil, err
	}
	return auditOutcome(caller, "set the maximum lag", body.MaxLag, body, s.Cluster.Regions().MaxLag.Set(r.Context(), limit))
}

func (s *server) promote(caller *broker.Client, r *http.Request, body *Promotion) (any, error) {
	if body.Force {
		return auditOutcome(caller, "promote a region by force", body.Region, body, s.Cluster.Regions().Takeover.Force(r.Context(), body.Region))
	}
	return auditOutcome(caller, "promote a region", body.Region, body, s.Cluster.Regions().Promotion.Promote(r.Context(), body.Region))
}

func (s *server) fence(caller *broker.Client, r *http.Request, body *Fence) (any, error) {
	if region, generation := s.Cluster.Regions().Name(), s.Cluster.Generation(); body.Region != region || body.Generation != generation {
		return nil, model.Errorf(model.Conflict, "The request reached %s, which is in region %q and generation %d. Nothing was changed. Name a node with --node.",
			s.Cluster.Name(), region, generation)
	}
	action, act := "fence a region", s.Cluster.Regions().Orders.FencePrimary
	if body.Lift {
		action, act = "lift a region's fence", s.Cluster.Regions().Orders.UnfenceAll
	}
	result, err := act(r.Context())
	return auditOutcome(caller, action, body.Region, result, err)
}
