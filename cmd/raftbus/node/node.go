// Package node wires one node together: the cluster, the broker and the protocols in front.
//
// Start returns as soon as the node listens. In the background it then joins its cluster, makes
// the namespace and the CA if they are new, and applies the entities file. Until that is done
// /health answers 503 and clients wait. The caller must call Shutdown, also after a failure.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/broker"
	"raftbus/cluster"
	"raftbus/cmd/raftbus/contact"
	"raftbus/transport"
	"raftbus/transport/servicebus"
)

const (
	// stepDownLimit keeps a handover that finds no successor from using up the whole drain.
	stepDownLimit = 2 * time.Second
	goodbyeLimit  = 3 * time.Second
)

// Node is a running node.
type Node struct {
	config       Config
	log          *slog.Logger
	certificates *transport.Certificates
	door         *transport.Server
	cluster      *cluster.Node
	broker       *broker.Broker
	amqp         *servicebus.Server
	role         role

	// started is closed once clients can be served.
	started chan struct{}
	// life ends at Shutdown or when the node fails, which its cause tells apart.
	life       context.Context
	end        context.CancelCauseFunc
	background sync.WaitGroup
	// dismissed means that the node has drained for its removal, which is then no failure.
	dismissed atomic.Bool
}

var errShutDown = errors.New("the node was shut down")

// Start starts a node. What can be wrong with its files and addresses is found before the data
// folder is touched.
func Start(config Config) (*Node, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if len(config.Transport.Listen) == 0 {
		config.Transport.Listen = []string{DefaultListen}
	}
	config.MemoryLimit = config.MemoryLimit.OrDetected()
	config.Cluster.MemoryLimit = config.MemoryLimit
	config.Cluster.ObjectionToForming = config.ObjectionToForming()
	n := &Node{config: config, log: cmp.Or(config.Logger, slog.Default()), started: make(chan struct{})}
	entitiesFile, err := n.readEntities()
	if err != nil {
		return nil, err
	}
	if n.certificates, err = transport.NewCertificates(config.TLSCert, config.TLSKey, config.certificateNames(), n.log); err != nil {
		return nil, err
	}
	config.Transport.Logger, config.Transport.Certificates = n.log, n.certificates
	config.Transport.MaxConnections = cmp.Or(config.Transport.MaxConnections, transport.ConnectionsFor(config.MemoryLimit.Shares().Connections))
	config.Transport.HeaderBytes = config.MemoryLimit.Shares().Connections / 16
	if n.door, err = transport.Listen(config.Transport); err != nil {
		return nil, err
	}
	registry := newRegistry(config.Cluster.Version)
	config.Cluster.Logger, config.Cluster.Registerer = n.log, registry
	if n.cluster, err = cluster.Open(config.Cluster); err != nil {
		n.door.Shutdown(context.Background())
		return nil, err
	}
	n.broker = broker.New(brokerGroup{n.cluster}, broker.Options{
		Logger: n.log, ClusterSecrets: config.Cluster.Secrets, MemoryLimit: config.MemoryLimit, IssuerKeyFolder: config.Cluster.DataDir,
	})
	n.amqp = servicebus.NewServer(n.broker, n.log)
	registry.MustRegister(n.door.Collector(), memoryRefusals(n.broker), n.unsafeSettingsGauge())

	n.cluster.OnRemoval(n.dismissClients)
	n.life, n.end = context.WithCancelCause(context.Background())
	n.publishContact()
	n.door.Serve(n.handlers(n.withEntities(registry)))
	n.log.Info("listening", "node", n.cluster.Name(), "addresses", n.Addrs(), "version", config.Cluster.Version, "memory_limit", int64(config.MemoryLimit))

	n.background.Go(func() {
		if err := n.prepare(n.life, entitiesFile); err != nil {
			n.end(err)
		}
		n.keepKeysOnDisk(n.life)
	})
	n.background.Go(func() { n.reportUnsafeSettings(n.life) })
	n.background.Go(func() { n.broker.KeepIssuerKeys(n.life) })
	n.background.Go(func() { n.watchRole(n.life) })
	n.background.Go(func() {
		select {
		case <-n.cluster.Failed():
			n.end(n.cluster.Err())
		case <-n.life.Done():
		}
	})
	return n, nil
}

// Addrs returns the client addresses, with the ports that the system chose for any port 0.
func (n *Node) Addrs() []string { return n.door.Addrs() }

// Started is closed once the node has joined its cluster and applied its entities file.
func (n *Node) Started() <-chan struct{} { return n.started }

// Failed is closed when the node cannot go on. Shutdown then returns the reason.
func (n *Node) Failed() <-chan struct{} { return n.life.Done() }

// Shutdown stops the node, letting work in progress finish until ctx ends. Call it once.
func (n *Node) Shutdown(ctx context.Context) error {
	n.door.Drain()
	n.end(errShutDown)
	n.background.Wait()
	failure := context.Cause(n.life)
	if errors.Is(failure, errShutDown) || errors.Is(failure, cluster.ErrRemoved) && n.dismissed.Load() {
		failure = nil
		n.log.Info("shutting down")
	} else {
		n.log.Error("stopping after a failure", "error", failure)
	}
	// Without a quorum nothing that is in progress can finish.
	if n.hasQuorum() {
		n.drain(ctx)
	}
	// Even with no time left, clients get a moment to hear why their connections close.
	goodbye, cancel := context.WithTimeout(context.WithoutCancel(ctx), goodbyeLimit)
	defer cancel()
	var closing sync.WaitGroup
	closing.Go(func() { n.door.Shutdown(goodbye) })
	n.amqp.Shutdown(goodbye)
	closing.Wait()
	n.broker.Flush(goodbye)
	contact.Remove(n.config.Cluster.DataDir)
	return errors.Join(failure, n.cluster.Close())
}

// hasQuorum reports whether commands can still finish, however slowly.
func (n *Node) hasQuorum() bool {
	unready := n.cluster.Ready()
	return unready == nil || errors.Is(unready, cluster.ErrBusy)
}

// drain hands leadership over first, so that the other nodes' clients never wait for an election.
func (n *Node) drain(ctx context.Context) {
	handover, cancel := context.WithTimeout(ctx, stepDownLimit)
	defer cancel()
	if err := n.cluster.StepDown(handover); err != nil {
		n.log.Warn("could not hand over leadership", "error", err)
	}
	n.amqp.Drain(ctx)
}
