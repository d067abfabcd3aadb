// Package workload is the clients of a fault run. They use every kind of entity, move between the
// nodes, retry for ever, and write all that they are told into a history.
package workload

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/cluster/wait"
	"raftbus/test/faults/history"
	"raftbus/test/faults/lean"
)

const (
	keyName = "RootManageSharedAccessKey"
	// stay is how long a client keeps a working connection, so that a node which returns gets clients again.
	stay = 2 * LockDuration
)

// Config describes the clients.
type Config struct {
	History *history.History
	// Host picks the namespace, and Key is its root key.
	Host, Key string
	// Addresses lists the nodes that clients may use now.
	Addresses func() []string
	// SDKConnectionString and SDKAddress are for the official SDK's client, which keeps them throughout.
	SDKConnectionString, SDKAddress string
	// BodyBytes is the mean size of a body.
	BodyBytes int
	Logger    *slog.Logger
}

// Workload is a running set of clients.
type Workload struct {
	Config
	// Rate is about the most messages to send in a second. It starts at zero.
	Rate atomic.Int64
	// Sent and Completed count acknowledgements, and SDKCompleted those that the official SDK got for completes.
	Sent, Completed, SDKCompleted atomic.Int64
	// Renewed counts renewals of locks, and Fetched the deferred messages that were received.
	Renewed, Fetched atomic.Int64
	// Inherited counts the messages that were completed by a receiver that had taken their session over.
	Inherited atomic.Int64

	senders, receivers *crew
	// conns holds the open connections, as keys.
	conns sync.Map
}

// crew is clients that stop together.
type crew struct {
	running context.Context
	cancel  context.CancelFunc
	clients sync.WaitGroup
}

func newCrew() *crew {
	c := new(crew)
	c.running, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *crew) stop() {
	c.cancel()
	c.clients.Wait()
}

// Start starts the clients. The caller must Stop them.
func Start(config Config) *Workload {
	w := &Workload{Config: config, senders: newCrew(), receivers: newCrew()}
	w.startSenders()
	w.startReceivers()
	w.startSDK()
	return w
}

// StopSending leaves only the receivers running.
func (w *Workload) StopSending() { w.senders.stop() }

// Drain starts to receive the backlog.
func (w *Workload) Drain() { w.keep(w.receivers, Backlog, w.consumer(backlog, false)) }

// ReleasePinned starts to receive the pinned message.
func (w *Workload) ReleasePinned() { w.keep(w.receivers, Pinned, w.consumer(pinned, true)) }

// Stop stops every client.
func (w *Workload) Stop() {
	w.senders.stop()
	w.receivers.stop()
}

// Sever cuts every connection during its next write.
func (w *Workload) Sever() {
	w.conns.Range(func(conn, _ any) bool {
		conn.(*lean.Conn).Sever()
		return true
	})
}

// keep runs a client over one connection after another.
func (w *Workload) keep(c *crew, name string, client func(*lean.Conn) error) {
	c.clients.Go(func() {
		for c.running.Err() == nil {
			address := w.anyAddress()
			if err := w.connected(c.running, address, client); err != nil && c.running.Err() == nil {
				w.Logger.Debug("a client lost its connection", "client", name, "address", address, "error", err)
				wait.For(c.running, 100*time.Millisecond)
			}
		}
	})
}

func (w *Workload) anyAddress() string {
	addresses := w.Addresses()
	return addresses[rand.N(len(addresses))]
}

func (w *Workload) connected(ctx context.Context, address string, client func(*lean.Conn) error) error {
	conn, err := lean.DialHost(ctx, address, w.Host, keyName, w.Key)
	if err != nil {
		return err
	}
	defer conn.Close()
	w.conns.Store(conn, nil)
	defer w.conns.Delete(conn)
	return client(conn)
}

// call is a management request whose outcome goes into the history.
func (w *Workload) call(request *history.Request, do func() error) error {
	*request = w.History.Begin()
	err := do()
	if refusal, refused := errors.AsType[*lean.Refusal](err); refused {
		w.History.Finish(request, outcomeOf(refusal.Condition))
	} else if err == nil {
		w.History.Finish(request, history.Acknowledged)
	}
	return err
}
