package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"raftbus/broker"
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
			if n.admitClient(n.life) == nil {
				n.amqp.ServeConn(conn)
			}
		},
		ServiceBus: n.whileInOffice(n.forClients(exchange.New(n.broker, rest.New(n.broker, atom.New(n.broker))))),
		API: n.byRole(api.NewHandler(api.Node{
			Broker: n.broker, Cluster: n.cluster, CertificatePEM: n.authorityPEM, ClientAddresses: n.Addrs(),
			UnsafeSettings: n.unsafeSettings, Draining: n.door.Draining,
		})),
		Console:  console.Handler(),
		Incoming: n.amqp.Incoming(),

		Metrics: promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
			MaxRequestsInFlight: maxScrapes,
			ErrorLog:            slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
		}),
		CheckKey:     n.checkKey,
		ClientCAs:    n.broker.ClientCAs,
		WellKnownKey: n.hasWellKnownKey,

		Serving: n.onceStarted(n.cluster.Serving),
		Ready:   n.onceStarted(n.cluster.Ready),
		Live:    n.cluster.Live,
	}
}

func (n *Node) onceStarted(check func() error) func() error {
	return func() error {
		if err := check(); err != nil {
			return err
		}
		select {
		case <-n.started:
			return nil
		default:
			return errStarting
		}
	}
}

// admitClient holds a client until the entities file is applied, so that it is never told that
// its queue does not exist. A replica or a fenced node admits none.
func (n *Node) admitClient(ctx context.Context) error {
	if err := n.cluster.Standby(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startupWait)
	defer cancel()
	select {
	case <-n.started:
	case <-ctx.Done():
		return n.onceStarted(n.cluster.Serving)()
	}
	_, err := n.inOffice()
	return err
}

func (n *Node) forClients(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := n.admitClient(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// checkKey accepts any right on the whole namespace. One entity's rule must not see the others' figures.
func (n *Node) checkKey(r *http.Request) error {
	return signin.Serve(n.broker, r, signin.ForTools(model.AnyRight), func(*broker.Client) error { return nil })
}

// hasWellKnownKey also counts the configured key, which a new cluster is about to store.
func (n *Node) hasWellKnownKey() bool {
	var rules []model.AccessRule
	n.cluster.View(func(m *fsm.Machine) { rules = m.Namespace().AccessRules })
	return n.config.Key == client.DevKey || slices.ContainsFunc(rules, func(rule model.AccessRule) bool {
		return rule.PrimaryKey == client.DevKey || rule.SecondaryKey == client.DevKey
	})
}

func (n *Node) authorityPEM() []byte {
	if authority := n.certificates.Authority(); authority != nil {
		return authority.CertificatePEM()
	}
	return nil
}
