package api

import (
	"cmp"
	"net/http"

	"raftbus/broker"
	"raftbus/cluster/operations"
	"raftbus/fsm/model"
)

// StopVerdict is the answer to POST /$api/prepare-stop, about the node that answered.
type StopVerdict = operations.StopVerdict

func (s *server) handleStops() {
	if s.Cluster.IsDefault() {
		s.Operator.AnswerThrough(s.Cluster)
	}
	s.handle(http.MethodPost, "prepare-stop", func(caller *broker.Client, r *http.Request) (any, error) {
		// This check needs no quorum.
		if err := cmp.Or(caller.Credentials.CheckLocally(model.Path{}, model.ManageRight), s.onlyDefault()); err != nil {
			return nil, err
		}
		q := queryOf(r)
		unlessAll := q.flag("unlessAll")
		if q.err != nil {
			return nil, q.err
		}
		return s.Operator.PrepareStop(r.Context(), s.Cluster, unlessAll), nil
	})
}
