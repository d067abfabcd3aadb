package api

import (
	"net/http"
	"net/http/pprof"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/signin"
)

// profile serves this node's Go profiles to a caller with the Manage right on default. `go tool pprof` can send no
// token, so a rule's name and key may come as user and password, as for /metrics.
func (s *server) profile(w http.ResponseWriter, r *http.Request) {
	err := signin.Serve(s.Broker, r, signin.ForTools(model.ManageRight), func(*broker.Client) error {
		if refusal := s.onlyDefault(); refusal != nil {
			writeError(w, refusal)
			return nil
		}
		switch name := r.PathValue("name"); name {
		case "profile":
			pprof.Profile(w, r)
		case "trace":
			pprof.Trace(w, r)
		default:
			pprof.Handler(name).ServeHTTP(w, r)
		}
		return nil
	})
	if err != nil {
		w.Header().Set("WWW-Authenticate", `Basic realm="raftbus"`)
		writeError(w, model.Errorf(broker.Unauthorized, "Give the name and key of a rule with the Manage right as user and password."))
	}
}
