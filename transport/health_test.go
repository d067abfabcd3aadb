package transport

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

// A load balancer for two regions takes a 404 from the secondary as proof that it was promoted.
func TestOnlyANodeThatWasServingAnswers404WhileItDrains(t *testing.T) {
	standby := errors.New("this node is a replica")
	for _, c := range []struct {
		url      string
		draining bool
		serving  error
		want     int
	}{
		{"/health?draining=404", false, nil, http.StatusOK},
		{"/health?draining=404", true, nil, http.StatusNotFound},
		{"/health?draining=404", true, standby, http.StatusServiceUnavailable},
		{"/health?draining=404", false, standby, http.StatusServiceUnavailable},
		{"/health", true, nil, http.StatusServiceUnavailable},
	} {
		server := &Server{namespaces: &stub{unhealthy: c.serving}}
		server.draining.Store(c.draining)
		answer := httptest.NewRecorder()
		server.route(answer, httptest.NewRequestWithContext(context.WithValue(t.Context(), connKey{}, &webConn{}), http.MethodGet, c.url, nil))
		if answer.Code != c.want {
			t.Errorf("%+v: status %d", c, answer.Code)
		}
	}
}
