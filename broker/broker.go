// Package broker is Service Bus as a Go API, free of any protocol.
//
// A transport makes a Client for each connection or request, gives it the
// credentials that the peer presents, and calls it. The broker checks rights and
// limits, turns calls into commands and effects into deliveries. What happens to
// a message is decided in package fsm alone.
//
// Every error is an *Error, worded for the user. A call that takes a context
// sees every write acknowledged before it began, waits through an election, and
// fails with Timeout when the cluster has no quorum: its outcome is then unknown.
//
// Callbacks run on the goroutine that applies the log, or on the caller's. They must not block.
package broker

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"log/slog"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"

	"raftbus/broker/sas"
	"raftbus/cluster"
	"raftbus/cluster/memory"
	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// Options are a node's own settings.
type Options struct {
	Logger *slog.Logger
	// ClusterSecrets let their holder sign as sas.OperatorKeyName, with every right, to reset a lost root key.
	ClusterSecrets []string
	// MemoryLimit is the whole node's, and is detected if it is zero.
	MemoryLimit memory.Limit
}

// Broker serves one node's clients.
type Broker struct {
	cluster      *cluster.Cluster
	log          *slog.Logger
	operatorKeys []string
	memory       memory.Shares

	// Small sends have a budget of their own, so that large ones cannot hold them up.
	smallSends, largeSends *budget
	wholeViews             wholeViews
	// transactions is for the operations of open transactions, and claims for the tokens that clients have presented.
	transactions, claims *fairshare.Pool
	lastID               atomic.Uint64
	draining             atomic.Bool
	bodies               bodyStore
	// answers bounds the memory of answers that wait to be read, and pins the disk space of the bodies that are kept for readers.
	answers, pins *allowance
	// aheadBytes is what receive-and-delete has removed and not yet handed over, over all receivers.
	aheadBytes atomic.Int64
	probes     probes
	guard      *guard
	// memoryRefusals counts the requests that were refused for lack of memory.
	memoryRefusals atomic.Int64
	// pending counts commands that clients wait for.
	pending atomic.Int64

	rechecks      rechecks
	failedSignIns signInLog
	reviewer      reviewer

	mu        sync.Mutex
	clients   map[*Client]struct{}
	receivers map[fsm.ReceiverID]*Receiver
	senders   map[fsm.EntityID]map[*Sender]struct{}
}

// New makes the broker and has it observe the cluster. Call Initialize before serving clients.
func New(c *cluster.Cluster, options Options) *Broker {
	shares := options.MemoryLimit.Shares()
	b := &Broker{
		cluster: c, log: options.Logger, memory: shares, guard: newGuard(c),
		wholeViews: wholeViews{cluster: c, waiting: map[*wholeView]struct{}{}},
		smallSends: newBudget(int(shares.SmallSends)), largeSends: newBudget(int(shares.LargeSends)),
		transactions: fairshare.NewPool(shares.Transactions), claims: fairshare.NewPool(shares.Connections / 8),
		bodies: c.Bodies(), answers: newAllowance(shares.Outgoing/2, answerPatience), pins: newAllowance(maxPinnedBytes, pinPatience),
		probes:  probes{waiting: map[*Receiver]*probe{}},
		clients: map[*Client]struct{}{}, receivers: map[fsm.ReceiverID]*Receiver{}, senders: map[fsm.EntityID]map[*Sender]struct{}{},
	}
	if b.log == nil {
		b.log = slog.Default()
	}
	b.rechecks.cluster, b.failedSignIns.log, b.reviewer.broker = c, b.log, b
	for _, secret := range options.ClusterSecrets {
		b.operatorKeys = append(b.operatorKeys, sas.OperatorKey(secret))
	}
	c.Observe(observer{b})
	return b
}

// Memory is how the node's memory limit is divided.
func (b *Broker) Memory() memory.Shares { return b.memory }

// MemoryRefusals counts this node's requests that were refused for lack of memory.
func (b *Broker) MemoryRefusals() int64 { return b.memoryRefusals.Load() }

// NewKey makes a key for an access rule.
func NewKey() string {
	var key [32]byte
	_, _ = rand.Read(key[:]) // it never fails
	return base64.StdEncoding.EncodeToString(key[:])
}

// Initialize gives a new namespace its tier and root key, and waits for a quorum as long as ctx allows.
// A namespace that exists keeps its own, and a difference is logged.
func (b *Broker) Initialize(ctx context.Context, tier fsm.Tier, rootKey string) error {
	command := &fsm.Initialize{Tier: tier, PrimaryKey: rootKey, SecondaryKey: NewKey(), Seed: mathrand.Uint64()}
	if rootKey == "" {
		return fsm.Errorf(fsm.InvalidArgument, "The root key must not be empty.")
	}
	if _, err := b.persist(ctx, command); err != nil {
		return err
	}
	namespace := b.namespace()
	if root := namespace.AccessRules[fsm.FindAccessRule(namespace.AccessRules, fsm.RootRuleName)]; rootKey != root.PrimaryKey && rootKey != root.SecondaryKey {
		b.log.Warn("RAFTBUS_KEY differs from the stored keys of the root rule and is ignored: it is taken only when the cluster first forms", "rule", root.Name)
	}
	if namespace.Tier != tier {
		b.log.Warn("--tier differs from the stored tier and is ignored: it is taken only when the cluster first forms", "tier", namespace.Tier.String())
	}
	return nil
}

// persist repeats a command that is safe to repeat until the cluster answers.
func (b *Broker) persist(ctx context.Context, command fsm.Command) (any, error) {
	for {
		value, err := b.do(ctx, b.cluster.Stream(), command)
		if !errors.Is(err, errUnavailable) && !errors.Is(err, errBusyApplying) {
			return value, err
		}
		if !pause(ctx) {
			return nil, errUnavailable
		}
	}
}

// SharedSecret returns the value stored under a name for the whole cluster. If there is none, the first that any node generates is kept.
func (b *Broker) SharedSecret(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	key := "secret/" + name
	var stored []byte
	if b.cluster.View(func(m *fsm.Machine) { stored = m.ClusterValue(key) }); stored != nil {
		return stored, nil
	}
	proposed, err := generate()
	if err != nil {
		return nil, err
	}
	value, err := b.persist(ctx, &fsm.SetClusterValue{Key: key, Value: proposed, Conditional: true})
	if stored, _ = value.([]byte); stored != nil {
		return stored, nil
	}
	return nil, err
}

func (b *Broker) namespace() (namespace fsm.Namespace) {
	b.cluster.View(func(m *fsm.Machine) { namespace = m.Namespace() })
	return namespace
}

// Tier is the namespace's tier, which never changes after Initialize.
func (b *Broker) Tier() fsm.Tier { return b.namespace().Tier }

// Now is the cluster's time.
func (b *Broker) Now() message.Time { return b.cluster.Now() }

// MachineVersion is the machine version in force.
func (b *Broker) MachineVersion() uint32 { return b.cluster.MachineVersion() }

// LocalEntities visits every entity as this node has it, without waiting for the cluster. It is for metrics.
func (b *Broker) LocalEntities(visit func(*fsm.EntityInfo)) {
	// Taking the state in slices lets the log be applied in between.
	const slice = 256
	var ids []fsm.EntityID
	b.cluster.View(func(m *fsm.Machine) { ids = m.EntityIDs() })
	for infos := make([]fsm.EntityInfo, 0, slice); len(ids) > 0; ids, infos = ids[min(slice, len(ids)):], infos[:0] {
		b.cluster.View(func(m *fsm.Machine) {
			for _, id := range ids[:min(slice, len(ids))] {
				if info, exists := m.Entity(id); exists {
					infos = append(infos, info)
				}
			}
		})
		for i := range infos {
			visit(&infos[i])
		}
	}
}
