package transport

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

const (
	apiPrefix     = "/$api/"
	consolePrefix = "/$console/"
	webSocketPath = "/$servicebus/websocket"
)

var errDraining = errors.New("the node is shutting down")

// route matches paths itself, since a ServeMux would clean and redirect those of entities.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*webConn)
	conn.pastHeaders.Store(true)
	v := conn.visitor
	if r.TLS == nil && v.tls != nil {
		r = r.WithContext(r.Context())
		r.TLS = v.tls
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if v.refusal != nil {
		w.Header().Set("Connection", "close")
	}

	// An entity may be called "health" or "metrics". Requests for entities carry api-version.
	path := r.URL.Path
	own := (r.Method == http.MethodGet || r.Method == http.MethodHead) && !r.URL.Query().Has("api-version")
	if check := s.healthCheck(path); own && check != nil {
		writeHealth(w, check(), s.unhealthyStatus(r))
		return
	}
	if refusal := cmp.Or(v.refusal, s.checkBrowser(r, v)); refusal != nil {
		status := http.StatusForbidden
		if errors.Is(refusal, errTooMany) {
			status = http.StatusServiceUnavailable
		}
		http.Error(w, refusal.Error(), status)
		return
	}
	r, release := chargeBody(s.handlers.Incoming, w, r)
	defer release()
	switch {
	case own && path == "/metrics":
		s.serveMetrics(w, r, v)
	case v.scraper:
		http.NotFound(w, r)
	case isWebSocket(r):
		s.serveWebSocket(w, r)
	case strings.HasPrefix(path, apiPrefix):
		serveWith(s.handlers.API, w, r)
	case strings.HasPrefix(path, consolePrefix):
		serveWith(s.handlers.Console, w, r)
	case own && (path+"/" == consolePrefix || path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")):
		http.Redirect(w, r, consolePrefix, http.StatusFound)
	default:
		serveWith(s.handlers.ServiceBus, w, r)
	}
}

func serveWith(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	if handler == nil {
		handler = http.NotFoundHandler()
	}
	handler.ServeHTTP(w, r)
}

// healthCheck returns nil if path is not that of a health check.
func (s *Server) healthCheck(path string) func() error {
	unlessDraining := func(check func() error) func() error {
		if s.draining.Load() {
			return func() error { return errDraining }
		}
		return check
	}
	switch path {
	case "/health":
		return unlessDraining(s.handlers.Serving)
	case "/health/ready":
		return unlessDraining(s.handlers.Ready)
	case "/health/live":
		return s.handlers.Live
	}
	return nil
}

// unhealthyStatus is 503, unless a load balancer asks for another status from a node that would be
// healthy but for its drain. HAProxy takes 404 to mean: send no new clients, and keep those that are there.
func (s *Server) unhealthyStatus(r *http.Request) int {
	if r.URL.Query().Get("draining") == "404" && s.draining.Load() && s.handlers.Serving() == nil {
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}

// Health is the body of a health check, in the shape that the Service Bus emulator gives it.
type Health struct {
	// Status is "healthy" or "unhealthy".
	Status  string `json:"status"`
	Message string `json:"message"`
}

func writeHealth(w http.ResponseWriter, problem error, unhealthyStatus int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	health := Health{Status: "healthy", Message: "Service is healthy."}
	if problem != nil {
		health = Health{Status: "unhealthy", Message: problem.Error()}
		w.WriteHeader(unhealthyStatus)
	}
	_ = json.NewEncoder(w).Encode(health) // A failure means that the client has gone.
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request, v visitor) {
	if !v.scraper {
		if s.handlers.CheckKey(r) != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="raftbus"`)
			http.Error(w, "give a token, or a rule's name and key as user and password, or use --metrics-listen", http.StatusUnauthorized)
			return
		}
	}
	serveWith(s.handlers.Metrics, w, r)
}
