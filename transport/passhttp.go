package transport

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// introductionHeader counts only on a connection from another node, which replaces whatever the client has sent in it.
	introductionHeader = "Raftbus-Introduction"
	// declinedHeader marks the answer of a node that has done nothing with a passed request.
	declinedHeader = "Raftbus-Declined"
	// passedIdleTimeout is below idleTimeout, so that no request is sent just as the other node closes.
	passedIdleTimeout = 30 * time.Second
)

// notOpened is the failure of a request that was never sent.
type notOpened struct{ error }

// newPassingTransport takes a node's name, in hexadecimal, as the host of a URL.
func newPassingTransport(p *passing) *http.Transport {
	return &http.Transport{
		DisableCompression: true, IdleConnTimeout: passedIdleTimeout, MaxIdleConnsPerHost: 16,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			node, err := hex.DecodeString(HostName(address))
			if err != nil {
				return nil, err
			}
			conn, err := p.open(ctx, string(node), opening{})
			if err != nil {
				return nil, notOpened{err}
			}
			return conn, nil
		},
	}
}

// passRequest streams a request to another node, and its answer back.
func (s *Server) passRequest(w http.ResponseWriter, r *http.Request, route Route, hosts []string, v visitor) {
	introduction, _ := json.Marshal(v.introduce(route.Namespace, hosts)) // It holds nothing that cannot be encoded.
	body := &watchedBody{ReadCloser: r.Body}
	// In full duplex, net/http cannot use a connection again if an answer has come before the end of its request.
	closeIfEarly := func() {
		if r.ContentLength != 0 && !body.ended.Load() {
			w.Header().Set("Connection", "close")
		}
	}
	r = r.WithContext(r.Context())
	r.Body = body
	proxy := httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			// The proxy has dropped the parameters that it cannot parse, which the other node must refuse.
			request.Out.URL.RawQuery = r.URL.RawQuery
			request.Out.Header.Set(introductionHeader, string(introduction))
		},
		Transport:     routeTripper{s, route},
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
		ModifyResponse: func(response *http.Response) error {
			closeIfEarly()
			return unpackHeaders(response.Header, w.Header())
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			closeIfEarly()
			refuseRequest(w, err)
		},
	}
	// The other node sets it too.
	w.Header().Del("X-Content-Type-Options")
	// Otherwise the first bytes of an early answer would wait for the whole body.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(w, r)
}

// watchedBody notes when it has been read to its end.
type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	count, err := b.ReadCloser.Read(p)
	b.ended.Store(b.ended.Load() || err == io.EOF)
	return count, err
}

// routeTripper offers a request to each node of a route in turn, for as long as it is certain that none has acted on it.
type routeTripper struct {
	server *Server
	route  Route
}

func (t routeTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	var failures []error
	for _, node := range t.route.Nodes {
		attempt := request.WithContext(request.Context())
		attempt.URL = new(*request.URL)
		attempt.URL.Scheme, attempt.URL.Host = "http", hex.EncodeToString([]byte(node))
		if request.Body != nil {
			// A transport closes the body even if it has sent none of it.
			attempt.Body = io.NopCloser(request.Body)
		}
		response, err := t.server.passingTransport.RoundTrip(attempt)
		if _, unsent := errors.AsType[notOpened](err); unsent {
			failures = append(failures, err)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("node %s did not finish its answer, and may have carried the request out", node)
		}
		if response.Header.Get(declinedHeader) == "" {
			t.server.passing.passed.Add(1)
			return response, nil
		}
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		_ = response.Body.Close()
		failures = append(failures, fmt.Errorf("node %s says: %s", node, strings.TrimSpace(string(reason))))
		if request.Body != nil {
			break
		}
	}
	return nil, t.server.passing.noneServes(t.route, failures)
}

// asPassed returns a request from another node as that node's client has made it.
func asPassed(r *http.Request, v *visitor, visit *Visit) (*http.Request, error) {
	var introduction introduction
	if err := json.Unmarshal([]byte(r.Header.Get(introductionHeader)), &introduction); err != nil {
		return nil, err
	}
	r = r.WithContext(r.Context())
	// A REST send would store it in the message, like any header that it does not know.
	r.Header.Del(introductionHeader)
	r.RemoteAddr = net.TCPAddrFromAddrPort(introduction.Client).String()
	visit.Passed, visit.Hosts = introduction.Namespace, introduction.Hosts
	return r, introduction.describe(v)
}
