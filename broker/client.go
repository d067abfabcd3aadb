package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm"
)

// The protocols that a Peer can name.
const (
	AMQP = "amqp"
	HTTP = "http"
)

// Peer says who is at the other end, for the audit log and the list of connections.
type Peer struct {
	Address  string
	Protocol string
}

// link is a Sender or a Receiver.
type link interface {
	// authorize checks every right on which the link depends.
	authorize() error
	// reasonToEnd is nil while the link may stay open.
	reasonToEnd() *Error
	// terminate closes the link and tells its owner why.
	terminate(reason *Error)
	describe() LinkInfo
}

// Client is one connection or request, with the credentials that it has shown. It is safe for concurrent use.
type Client struct {
	broker *Broker
	peer   Peer
	since  time.Time
	// transactionShare and claimShare are the client's parts of the broker's pools.
	transactionShare, claimShare *fairshare.Share
	turns                        turns

	mu           sync.Mutex
	claims       map[claimKey]claim
	expiry       *time.Timer
	expiryAt     time.Time
	links        map[link]struct{}
	transactions map[*Transaction]struct{}
	closed       bool

	// claimsByScope spares each check a look at every token.
	claimsByScope map[string][]claimKey
	// sessionHolders are the receivers among the links that hold a session.
	sessionHolders map[heldSession]*Receiver

	bookmarks bookmarks
}

// Connect makes a client with no rights. The caller must Close it.
func (b *Broker) Connect(peer Peer) *Client {
	c := &Client{
		broker: b, peer: peer, since: time.Now(), transactionShare: b.transactions.NewShare(), claimShare: b.claims.NewShare(),
		claims: map[claimKey]claim{}, links: map[link]struct{}{}, transactions: map[*Transaction]struct{}{},
		claimsByScope: map[string][]claimKey{}, turns: make(turns, turnsPerClient),
	}
	b.registry.addClient(c)
	return c
}

// Close ends the client's links and rolls its open transactions back.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	c.claimShare.Give(c.claimShare.Size())
	if c.expiry != nil {
		c.expiry.Stop()
	}
	links, transactions := slices.Collect(maps.Keys(c.links)), slices.Collect(maps.Keys(c.transactions))
	c.mu.Unlock()
	for _, l := range links {
		l.terminate(errLinkClosed)
	}
	for _, t := range transactions {
		t.Rollback()
	}
	c.broker.registry.removeClient(c)
}

// addLink checks the link's right once more, since a key revoked while it was opening did not see it.
func (c *Client) addLink(l link) error {
	c.mu.Lock()
	closed := c.closed
	if !closed {
		c.links[l] = struct{}{}
	}
	c.mu.Unlock()
	if closed {
		return errLinkClosed
	}
	return l.authorize()
}

func (c *Client) removeLink(l link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.links, l)
}

func (c *Client) allLinks() []link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.links))
}

// resolve finds the entity of a path, for a client that has one of the rights on it.
// The right comes first, so that a client without it learns nothing of what exists.
func (c *Client) resolve(ctx context.Context, path fsm.Path, rights fsm.Rights) (fsm.EntityInfo, error) {
	if err := c.check(ctx, path, rights); err != nil {
		return fsm.EntityInfo{}, err
	}
	info, missing := c.broker.state.lookup(path)
	return info, plain(missing)
}

// CheckExists needs any right. Only a refusal waits for state that has every acknowledged write.
func (c *Client) CheckExists(ctx context.Context, path fsm.Path) error {
	if _, missing := c.broker.state.lookup(path); missing == nil {
		return c.Check(ctx, path, fsm.AllRights)
	}
	_, err := c.resolve(ctx, path, fsm.AllRights)
	return err
}

// Check lets a transport refuse a client before it reads a large request. It refuses only on state that has every acknowledged write.
func (c *Client) Check(ctx context.Context, path fsm.Path, rights fsm.Rights) error {
	if c.Authorize(path, rights) == nil {
		return nil
	}
	return c.check(ctx, path, rights)
}

// check is Authorize on state that has every acknowledged write.
func (c *Client) check(ctx context.Context, path fsm.Path, rights fsm.Rights) error {
	if refusal := c.Authorize(path, rights); refusal != nil {
		if !c.Authenticated() {
			return refusal
		}
		// A client that has no right to a write must not be able to cause one with each request.
		if err := c.broker.rechecks.await(ctx); err != nil {
			return err
		}
	} else if err := c.broker.state.barrier(ctx); err != nil {
		return err
	}
	return c.Authorize(path, rights)
}

func (c *Client) resolveQueue(ctx context.Context, path fsm.Path, rights fsm.Rights) (fsm.QueueID, error) {
	info, err := c.resolve(ctx, path, rights)
	return fsm.QueueID{Entity: info.ID, Sub: path.Sub}, err
}

func (c *Client) do(ctx context.Context, command fsm.Command) (any, error) {
	return c.broker.submitter.do(ctx, c.broker.group.Stream(), command)
}

// CheckManagement admits a management link: the entity exists, and the client has some right on it.
func (c *Client) CheckManagement(ctx context.Context, path fsm.Path) error {
	_, err := c.resolve(ctx, path, fsm.SendRight|fsm.ListenRight)
	return err
}

// Audit logs an action that changes the namespace, with who asked for it.
func (c *Client) Audit(action, target string, details ...any) {
	c.broker.log.Info("audit", append([]any{"action", action, "target", target, "rule", c.ruleNames(), "address", c.peer.Address}, details...)...)
}
