package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"raftbus/cluster/directory"
	"raftbus/cluster/member"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

const (
	purposeOffers peer.Purpose = "offers"
	// A node repeats that it is there in every offerHeartbeat. One that is silent for offerSilence is frozen or cut off.
	offerHeartbeat = time.Second
	offerSilence   = 4 * time.Second
)

var errStandbyRegion = errors.New("this node is a replica, and its region serves no clients")

// offer is what a node tells the others, so that they know where to pass clients. It is never changed once it is made.
type offer struct {
	Region   string `json:"region,omitempty"`
	Draining bool   `json:"draining,omitempty"`
	// Copies are those that are open, by the name of their namespace.
	Copies map[string]copyOffer `json:"copies,omitempty"`
}

type copyOffer struct {
	// Ready means caught up in any role, and Serves that it takes clients too.
	Ready  bool `json:"ready,omitempty"`
	Serves bool `json:"serves,omitempty"`
	Leads  bool `json:"leads,omitempty"`
	// AsksCertificate means that TLS asks its clients for one, by the authorities with these Subjects.
	AsksCertificate bool     `json:"asksCertificate,omitempty"`
	Subjects        [][]byte `json:"subjects,omitempty"`
}

// clientCAs is good only for naming the authorities. The node that serves a client checks its certificate.
func (c copyOffer) clientCAs() *x509.CertPool {
	if !c.AsksCertificate {
		return nil
	}
	pool := x509.NewCertPool()
	for _, subject := range c.Subjects {
		pool.AddCert(&x509.Certificate{Raw: subject, RawSubject: subject})
	}
	return pool
}

// offers follows what every other node serves, over one connection to each, while the cluster has several namespaces.
// The same connection tells when the clients that were passed to or from that node must be given up.
type offers struct {
	node *Node
	// life outlasts the node's, since a node that drains must go on saying so.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mutex sync.RWMutex
	heard map[string]offer

	ownMutex sync.Mutex
	own      []byte
	ownAt    time.Time
}

func newOffers(n *Node) *offers {
	o := &offers{node: n, heard: map[string]offer{}}
	o.life, o.end = context.WithCancel(context.Background())
	return o
}

func (o *offers) start() {
	o.node.cluster.HandleConn(purposeOffers, o.tell)
	o.running.Go(o.followPeers)
}

func (o *offers) stop() {
	o.end()
	o.running.Wait()
}

// tell sends this node's offer whenever it changes, and else an empty frame now and then.
func (o *offers) tell(conn *peer.Conn) {
	defer conn.Close()
	conn.SetPatience(offerSilence)
	var told []byte
	var toldAt time.Time
	for running := true; running; running = wait.Beat(o.life, wait.Tick) {
		news := o.ownOffer()
		switch {
		case !bytes.Equal(news, told):
			told = news
		case time.Since(toldAt) > offerHeartbeat-wait.Tick/2:
			news = nil
		default:
			continue
		}
		toldAt = time.Now()
		if conn.Send(0, news) != nil {
			return
		}
	}
}

// ownOffer is made once for all the nodes that are told at one beat.
func (o *offers) ownOffer() []byte {
	o.ownMutex.Lock()
	defer o.ownMutex.Unlock()
	if time.Since(o.ownAt) < wait.Tick/2 {
		return o.own
	}
	n := o.node
	own := offer{Region: n.config.Cluster.Region, Draining: n.door.Draining(), Copies: map[string]copyOffer{}}
	for _, record := range slices.Concat([]directory.Record{{Name: directory.Default, State: directory.Ready}}, n.cluster.Directory().Namespaces) {
		s := n.service(record.Name)
		if s == nil || s.id != record.ID || record.State != directory.Ready {
			continue
		}
		offered := copyOffer{Ready: s.hasQuorum(), Serves: s.takesClients(), Leads: s.cluster.Leads()}
		if pool := s.broker.ClientCAs(); pool != nil {
			offered.AsksCertificate, offered.Subjects = true, pool.Subjects() //nolint:staticcheck // It is deprecated only for the system's pool.
		}
		own.Copies[record.Name] = offered
	}
	o.own, _ = json.Marshal(own) // It holds nothing that cannot be encoded.
	o.ownAt = time.Now()
	return o.own
}

func (o *offers) followPeers() {
	following := map[string]context.CancelFunc{}
	for running := true; running; running = wait.Beat(o.life, wait.Tick) {
		var names []string
		if (router{o.node}).Several() {
			names = o.node.otherNodes()
		}
		for name, stop := range following {
			if !slices.Contains(names, name) {
				stop()
				delete(following, name)
			}
		}
		for _, name := range names {
			if following[name] == nil {
				ctx, stop := context.WithCancel(o.life)
				following[name] = stop
				o.running.Go(func() { o.follow(ctx, name) })
			}
		}
	}
}

func (o *offers) follow(ctx context.Context, name string) {
	for running := true; running; running = wait.For(ctx, wait.Tick) {
		if conn, err := o.node.cluster.DialConn(ctx, name, purposeOffers); err == nil {
			o.listen(ctx, name, conn)
		}
		o.mutex.Lock()
		delete(o.heard, name)
		o.mutex.Unlock()
		o.node.door.Abandon(name)
	}
}

func (o *offers) listen(ctx context.Context, name string, conn *peer.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(offerSilence)
	for {
		_, news, err := conn.Receive(nil)
		var latest offer
		if err != nil || len(news) > 0 && json.Unmarshal(news, &latest) != nil {
			return
		}
		if len(news) > 0 {
			o.mutex.Lock()
			o.heard[name] = latest
			o.mutex.Unlock()
		}
		if o.from(name).Draining {
			o.node.door.Dismiss(name)
		}
	}
}

// from is empty for a node that is not heard.
func (o *offers) from(node string) offer {
	o.mutex.RLock()
	defer o.mutex.RUnlock()
	return o.heard[node]
}

func (o *offers) all() map[string]offer {
	o.mutex.RLock()
	defer o.mutex.RUnlock()
	return maps.Clone(o.heard)
}

func (o *offers) anyHeard() bool {
	o.mutex.RLock()
	defer o.mutex.RUnlock()
	return len(o.heard) > 0
}

// nodesWith lists the nodes whose copy fits: those of this region first, and among them the leader, which saves a hop.
// A standby region passes nobody to another, since a load balancer goes by which of them answers.
func (o *offers) nodesWith(namespace string, fits func(copyOffer) bool) (nodes []string) {
	region, standby := o.node.config.Cluster.Region, o.node.standby() != nil
	rank := map[string]int{}
	o.mutex.RLock()
	for name, heard := range o.heard {
		offered, has := heard.Copies[namespace]
		if !has || !fits(offered) || heard.Draining || standby && heard.Region != region {
			continue
		}
		nodes = append(nodes, name)
		if heard.Region != region {
			rank[name] += 2
		}
		if !offered.Leads {
			rank[name]++
		}
	}
	o.mutex.RUnlock()
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(rank[a], rank[b]) })
	return nodes
}

func (n *Node) otherNodes() (names []string) {
	own := n.cluster.Name()
	for _, node := range n.cluster.Peers() {
		if node.Name != own {
			names = append(names, node.Name)
		}
	}
	return member.Distinct(names)
}

// self is this node's record in default, as it was last known.
func (n *Node) self() member.Member {
	for _, node := range n.cluster.Peers() {
		if node.Name == n.cluster.Name() {
			return node
		}
	}
	return member.Member{}
}
