package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"raftbus/broker"
	"raftbus/cluster/wait"
	"raftbus/fsm/model"
	"raftbus/transport"
)

const (
	authoritySecret = "certificate-authority"
	retryPause      = 100 * time.Millisecond
)

// prepare does what must happen before the node serves clients. Every step is safe to repeat,
// and to run on several nodes at once, so it starts over until the cluster answers.
func (n *Node) prepare(ctx context.Context, entitiesFile []byte) error {
	// A node that has the CA on its disk can explain itself over TLS even without a quorum.
	_ = n.loadAuthority(ctx, func() ([]byte, error) { return nil, errors.ErrUnsupported })
	if n.config.FinalizeUpgrade {
		n.finalizeUpgrade(ctx)
	}
	for {
		err := n.tryToPrepare(ctx, entitiesFile)
		if err == nil {
			break
		}
		if !slices.Contains([]model.Code{broker.Timeout, broker.Busy, broker.Detached}, broker.AsError(err).Code) {
			return err
		}
		if !wait.For(ctx, retryPause) {
			return ctx.Err()
		}
	}
	close(n.started)
	n.log.Info("ready", "node", n.cluster.Name(), "cluster", n.cluster.ID(), "ca_fingerprint", n.certificates.Authority().Fingerprint())
	return nil
}

// finalizeUpgrade tries until it is done or ctx ends, since the other nodes may still be starting.
// It comes before the entities file, which may use what only the new version has.
func (n *Node) finalizeUpgrade(ctx context.Context) {
	const complainEvery = 5 * time.Second
	for complained := time.Now(); !n.cluster.AtNewestVersion(); {
		_, err := n.cluster.FinalizeUpgrade(ctx)
		if err == nil {
			return
		}
		if time.Since(complained) > complainEvery {
			complained = time.Now()
			n.log.Warn("cannot finalize the upgrade yet", "reason", err)
		}
		if !wait.For(ctx, retryPause) {
			return
		}
	}
}

func (n *Node) tryToPrepare(ctx context.Context, entitiesFile []byte) error {
	if err := n.checkSafeToInitialize(ctx); err != nil {
		return err
	}
	tier, _ := n.config.tier()
	if err := n.broker.Initialize(ctx, tier, n.config.Key); err != nil {
		return err
	}
	if err := n.loadAuthority(ctx, transport.GenerateAuthority); err != nil {
		return err
	}
	if entitiesFile == nil {
		return nil
	}
	return n.applyEntities(ctx, entitiesFile)
}

func (n *Node) loadAuthority(ctx context.Context, generate func() ([]byte, error)) error {
	stored, err := n.broker.SharedSecret(ctx, authoritySecret, generate)
	if err != nil {
		return err
	}
	authority, err := transport.ParseAuthority(stored)
	if err == nil {
		n.certificates.SetAuthority(authority)
		n.publishContact()
	}
	return err
}
