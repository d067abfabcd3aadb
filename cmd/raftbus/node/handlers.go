package node

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"raftbus/broker"
	"raftbus/cluster/directory"
	"raftbus/cluster/memory/fairshare"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/transport"
	"raftbus/transport/api"
	"raftbus/transport/atom"
	"raftbus/transport/console"
	"raftbus/transport/exchange"
	"raftbus/transport/rest"
	"raftbus/transport/signin"
)

const (
	// startupWait is how long a client that comes early waits for the node to start.
	startupWait = 20 * time.Second
	maxScrapes  = 8
)

var errStarting = errors.New("this node is setting up its namespace and entities")

// handlers puts each protocol behind the door.
func (n *Node) handlers(metrics prometheus.Gatherer) transport.Handlers {
	return transport.Handlers{
		AMQP: func(conn net.Conn) {
			if s, err := n.home(); err == nil && s.admitClient(s.life) == nil {
				s.amqp.ServeConn(conn)
			}
		},
		ServiceBus: n.toService(func(s *service) http.Handler { return s.serviceBus }),
		API:        n.toService(func(s *service) http.Handler { return s.api }),
		Console:    console.Handler(),
		Incoming:   n.service(directory.Default).incoming(),

		Metrics: promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
			MaxRequestsInFlight: maxScrapes,
			ErrorLog:            slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
		}),
		CheckKey: func(r *http.Request) error { return n.askHome(func(s *service) error { return s.checkKey(r) }) },
		ClientCAs: func() *x509.CertPool {
			if s, err := n.home(); err == nil {
				return s.broker.ClientCAs()
			}
			return nil
		},
		WellKnownKey: func() bool {
			s, err := n.home()
			return err != nil || s.hasWellKnownKey()
		},

		Serving: func() error { return n.askHome(func(s *service) error { return s.onceStarted(s.cluster.Serving()) }) },
		Ready:   func() error { return n.askHome(func(s *service) error { return s.onceStarted(s.cluster.Ready()) }) },
		Live:    n.cluster.Err,
	}
}

func (s *service) incoming() *fairshare.Pool {
	if s == nil {
		return nil
	}
	return s.amqp.Incoming()
}

// home is the service of the namespace default, or why there is none.
func (n *Node) home() (*service, error) {
	if s := n.service(directory.Default); s != nil {
		return s, nil
	}
	return nil, cmp.Or(n.cluster.Problem(directory.Default), errStarting)
}

func (n *Node) askHome(ask func(*service) error) error {
	s, err := n.home()
	if err != nil {
		return err
	}
	return ask(s)
}

func (n *Node) toService(handler func(*service) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := n.home()
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		handler(s).ServeHTTP(w, r)
	})
}

func (s *service) handlers() (serviceBus, jsonAPI http.Handler) {
	n := s.node
	return s.whileInOffice(s.forClients(exchange.New(s.broker, rest.New(s.broker, atom.New(s.broker))))),
		s.byRole(api.NewHandler(api.Node{
			Broker: s.broker, Cluster: s.cluster, Host: n.cluster, CertificatePEM: n.authorityPEM, ClientAddresses: n.Addrs(),
			UnsafeSettings: n.unsafeSettings, Draining: n.door.Draining,
		}))
}

// onceStarted passes a problem on, and without one says whether the service has yet to start.
func (s *service) onceStarted(problem error) error {
	if problem == nil && !s.hasStarted() {
		return errStarting
	}
	return problem
}

// admitClient holds a client until the entities file is applied, so that it is never told that
// its queue does not exist. A replica or a fenced node admits none.
func (s *service) admitClient(ctx context.Context) error {
	if err := s.cluster.Standby(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startupWait)
	defer cancel()
	select {
	case <-s.started:
	case <-ctx.Done():
		return s.onceStarted(s.cluster.Serving())
	}
	_, err := s.inOffice()
	return err
}

func (s *service) forClients(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.admitClient(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// checkKey accepts any right on the whole namespace. One entity's rule must not see the others' figures.
func (s *service) checkKey(r *http.Request) error {
	return signin.Serve(s.broker, r, signin.ForTools(model.AnyRight), func(*broker.Client) error { return nil })
}

// hasWellKnownKey also counts the configured key, which a new cluster is about to store.
func (s *service) hasWellKnownKey() bool {
	var rules []model.AccessRule
	s.cluster.View(func(m *fsm.Machine) { rules = m.Namespace().AccessRules })
	return s.node.config.Key == client.DevKey || slices.ContainsFunc(rules, func(rule model.AccessRule) bool {
		return rule.PrimaryKey == client.DevKey || rule.SecondaryKey == client.DevKey
	})
}

func (n *Node) authorityPEM() []byte {
	if authority := n.certificates.Authority(); authority != nil {
		return authority.CertificatePEM()
	}
	return nil
}
