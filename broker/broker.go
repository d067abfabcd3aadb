// Package broker is Service Bus as a Go API, free of any protocol.
//
// A transport makes a Client for each connection or request, and adds what the peer
// presents to its Credentials. The client opens a Sender, a Receiver or a Transaction, or
// makes single calls through a Target, a Source, Admin or Rules. The broker checks rights
// and limits, turns calls into commands and effects into deliveries. What happens to
// a message is decided in package fsm alone.
//
// Every error is an *Error, worded for the user. A call that takes a context
// sees every write acknowledged before it began, waits through an election, and
// fails with Timeout when the cluster has no quorum: its outcome is then unknown.
//
// Callbacks run on the goroutine that applies the log, or on the caller's. They must not block.
//
// Memory is bounded in three ways, since bytes come back in three ways:
//   - sendBudget is for sends on their way into the log. They finish by themselves, so a sender waits for room.
//   - readerAllowance is for what waits to be read. Only the client frees it, so a stalled one loses its part.
//   - A fairshare.Pool is for what a client keeps as long as it likes, tokens and open transactions, and for
//     the properties of settlements, which must not wait. It refuses at once.
//
// Locks are taken in this order: a Transaction's, a Receiver's or a Sender's; a flow's; that of probes, wholeViews or
// a client's claims; the state's, through View; the version 1 guard's.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"sync/atomic"

	"raftbus/broker/auth"
	"raftbus/cluster/memory"
	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Options are a node's own settings.
type Options struct {
	Logger *slog.Logger
	// ClusterSecrets let their holder sign as sas.OperatorKeyName, with every right, to reset a lost root key.
	ClusterSecrets []string
	// MemoryLimit is the whole node's, and is detected if it is zero.
	MemoryLimit memory.Limit
}

// Broker serves one node's clients. It is made of the parts that they share.
type Broker struct {
	group  Group
	log    *slog.Logger
	memory memory.Shares

	verifier   *auth.Verifier
	state      state
	wholeViews wholeViews
	submitter  submitter
	registry   *registry
	reviewer   reviewer
	probes     probes
	bodies     BodyStore
	// deliveriesStopped is set while the node is about to stop serving.
	deliveriesStopped atomic.Bool

	// Small sends have a budget of their own, so that large ones cannot delay them.
	smallSends, largeSends *sendBudget
	// transactions is for the operations of open transactions.
	transactions *fairshare.Pool
	// modifications is for the properties that settlements carry on their way into the log.
	modifications *fairshare.Pool
	// answers bounds the memory of answers that wait to be read, and pins the disk space of the bodies that are kept for readers.
	answers, pins *readerAllowance
	// wholeBodies is for bodies that cannot be streamed. One can be larger than all the memory for answers, so it takes none of that.
	wholeBodies *readerAllowance
	// aheadBytes is what receive-and-delete has removed and not yet handed over, over all receivers.
	aheadBytes atomic.Int64
}

// New makes the broker and has it observe the group. Call Initialize before serving clients.
func New(group Group, options Options) *Broker {
	shares, registry := options.MemoryLimit.Shares(), newRegistry()
	b := &Broker{
		group: group, log: cmp.Or(options.Logger, slog.Default()), memory: shares,

		state:      state{group},
		wholeViews: wholeViews{replica: group, waiting: map[*wholeView]struct{}{}},
		submitter:  submitter{group: group, guard: newVersion1Guard(group)},
		registry:   registry,
		reviewer:   reviewer{registry: registry},
		probes:     probes{waiting: map[*flow]*probe{}},
		bodies:     group.Bodies(),

		smallSends:    newSendBudget(int(shares.SmallSends)),
		largeSends:    newSendBudget(int(shares.LargeSends)),
		transactions:  fairshare.NewPool(shares.Transactions),
		modifications: fairshare.NewPool(shares.SmallSends / 2),
		wholeBodies:   newReaderAllowance(shares.Outgoing/4, answerPatience),
		answers:       newReaderAllowance(shares.Outgoing/2, answerPatience),
		pins:          newReaderAllowance(maxPinnedBytes, pinPatience),
	}
	b.verifier = auth.NewVerifier(accessState{b.state, &rechecks{replica: group}}, options.ClusterSecrets, shares.Connections/8, b.log)
	group.Observe(observer{b})
	return b
}

// Memory is how the node's memory limit is divided.
func (b *Broker) Memory() memory.Shares { return b.memory }

// MemoryRefusals counts this node's requests that were refused for lack of memory.
func (b *Broker) MemoryRefusals() int64 { return b.submitter.memoryRefusals.Load() }

// NewKey makes a key for an access rule.
func NewKey() string {
	var key [32]byte
	_, _ = rand.Read(key[:]) // it never fails
	return base64.StdEncoding.EncodeToString(key[:])
}

// Initialize gives a new namespace its tier and root key, and waits for a quorum as long as ctx allows.
// A namespace that exists keeps its own, and a difference is logged.
func (b *Broker) Initialize(ctx context.Context, tier model.Tier, rootKey string) error {
	command := &fsm.Initialize{Tier: tier, PrimaryKey: rootKey, SecondaryKey: NewKey(), Seed: mathrand.Uint64()}
	if rootKey == "" {
		return model.Errorf(model.InvalidArgument, "The root key must not be empty.")
	}
	if _, err := b.submitter.persist(ctx, command); err != nil {
		return err
	}
	namespace := b.state.namespace()
	if root := namespace.AccessRules[model.FindAccessRule(namespace.AccessRules, model.RootRuleName)]; rootKey != root.PrimaryKey && rootKey != root.SecondaryKey {
		b.log.Warn("RAFTBUS_KEY differs from the stored keys of the root rule and is ignored: it is taken only when the cluster first forms", "rule", root.Name)
	}
	if namespace.Tier != tier {
		b.log.Warn("--tier differs from the stored tier and is ignored: it is taken only when the cluster first forms", "tier", namespace.Tier.String())
	}
	return nil
}

// SharedSecret returns the value stored under a name for the whole cluster. If there is none, the first that any node generates is kept.
func (b *Broker) SharedSecret(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	key := "secret/" + name
	stored := b.state.clusterValue(key)
	if stored != nil {
		return stored, nil
	}
	proposed, err := generate()
	if err != nil {
		return nil, err
	}
	value, err := b.submitter.persist(ctx, &fsm.SetClusterValue{Key: key, Value: proposed, Conditional: true})
	if stored, _ = value.([]byte); stored != nil {
		return stored, nil
	}
	return nil, err
}

// Tier is the namespace's tier, which never changes after Initialize.
func (b *Broker) Tier() model.Tier { return b.state.namespace().Tier }

// Now is the cluster's time.
func (b *Broker) Now() message.Time { return b.group.Now() }

// MachineVersion is the machine version in force.
func (b *Broker) MachineVersion() uint32 { return b.group.MachineVersion() }

// LocalEntities visits every entity as this node has it, without waiting for the cluster. It is for metrics.
func (b *Broker) LocalEntities(visit func(*model.EntityInfo)) {
	// Taking the state in slices lets the log be applied in between.
	const slice = 256
	infos := make([]model.EntityInfo, 0, slice)
	for ids := range slices.Chunk(b.state.entityIDs(), slice) {
		infos = b.state.appendEntities(infos[:0], ids)
		for i := range infos {
			visit(&infos[i])
		}
	}
}
