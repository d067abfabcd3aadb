package node

import (
	"context"
	"net/http"
	"sync"
	"time"

	"raftbus/cluster/wait"
	"raftbus/transport/api"
)

const (
	rolePoll = 100 * time.Millisecond
	// handOverLimit is how long a node that has become a replica lets receivers settle what they hold.
	handOverLimit = 2 * time.Second
)

// role follows whether this node may serve clients, which promotions and fences change while it runs.
type role struct {
	mutex sync.Mutex
	// tenure ends when the clients have been sent away. It is nil before the first client.
	tenure context.Context
	end    context.CancelFunc
}

// inOffice returns a context that lasts while this node may serve clients, or the reason why it may not.
func (n *Node) inOffice() (context.Context, error) {
	if err := n.cluster.Standby(); err != nil {
		return nil, err
	}
	n.role.mutex.Lock()
	defer n.role.mutex.Unlock()
	if n.role.tenure != nil && n.role.tenure.Err() == nil {
		return n.role.tenure, nil
	}
	if n.role.tenure != nil && n.life.Err() == nil {
		n.amqp.Reopen()
	}
	n.role.tenure, n.role.end = context.WithCancel(context.WithoutCancel(n.life))
	return n.role.tenure, nil
}

// watchRole sends the clients away when the node loses its role, so that they find the region that has it.
func (n *Node) watchRole(ctx context.Context) {
	for wait.For(ctx, rolePoll) {
		if reason := n.cluster.Standby(); reason != nil {
			n.sendClientsAway(ctx, reason)
		}
	}
}

func (n *Node) sendClientsAway(ctx context.Context, reason error) {
	n.role.mutex.Lock()
	defer n.role.mutex.Unlock()
	if n.role.tenure == nil || n.role.tenure.Err() != nil {
		return
	}
	defer n.role.end()
	n.log.Info("closing the clients' connections", "reason", reason)
	// A replica still passes commands on, so work in progress can finish. On a fenced node nothing can.
	var patience time.Duration
	if n.hasQuorum() {
		patience = handOverLimit
	}
	settling, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n.broker.StopDeliveries(settling)
	goodbye, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n.amqp.Shutdown(goodbye)
}

// whileInOffice refuses requests on a replica or a fenced node, and ends those that wait when the node becomes one.
func (n *Node) whileInOffice(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenure, err := n.inOffice()
		if err != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(tenure, cancel)()
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
}

// byRole is whileInOffice for the JSON API, part of which operators need on every node.
func (n *Node) byRole(handler http.Handler) http.Handler {
	inOffice := n.whileInOffice(handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if api.OpenOnStandby(r.URL.Path) {
			handler.ServeHTTP(w, r)
		} else {
			inOffice.ServeHTTP(w, r)
		}
	})
}
