package node

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"raftbus/broker/entities"
	"raftbus/cluster"
	"raftbus/cluster/directory"
)

const (
	// A lone voter waits out one election timeout before it leads, and has nobody to lose an election to.
	loneElectionTimeout = 50 * time.Millisecond
	// throwawayDrain is short because nothing that a drain would save is kept.
	throwawayDrain = 100 * time.Millisecond
)

// Throwaway is a lone node whose data lasts only as long as it does.
type Throwaway struct{ *Node }

// StartThrowaway starts a lone node in a new temporary folder, and returns once it serves clients.
// It ignores config.Cluster apart from the version. The caller must call Close.
func StartThrowaway(ctx context.Context, config Config) (*Throwaway, error) {
	dir, err := os.MkdirTemp("", "raftbus-")
	if err != nil {
		return nil, err
	}
	config.Cluster = cluster.Config{DataDir: dir, Name: "n1", Version: config.Cluster.Version, ElectionTimeout: loneElectionTimeout}
	n, err := Start(config)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	throwaway := &Throwaway{n}
	select {
	case <-n.Started():
		return throwaway, nil
	case <-n.Failed():
		return nil, throwaway.Close()
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), throwaway.Close())
	}
}

// Close stops the node and deletes its data. It returns why the node failed, if it did.
func (t *Throwaway) Close() error {
	drain, cancel := context.WithTimeout(context.Background(), throwawayDrain)
	defer cancel()
	return errors.Join(t.Shutdown(drain), os.RemoveAll(t.config.Cluster.DataDir))
}

// CertificatePEM returns the certificate of the node's CA.
func (t *Throwaway) CertificatePEM() []byte { return t.authorityPEM() }

// CreateQueues creates those of the named queues that are missing, with default settings.
func (t *Throwaway) CreateQueues(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	type object = map[string]any
	queues := make([]object, len(names))
	for i, name := range names {
		queues[i] = object{"Name": name}
	}
	file, err := json.Marshal(object{"UserConfig": object{"Namespaces": []object{{"Name": "sbemulatorns", "Queues": queues}}}})
	if err != nil {
		return err
	}
	home := t.service(directory.Default)
	if home == nil {
		return t.whyClosed(directory.Default)
	}
	_, err = entities.Seed(ctx, home.broker.Unchecked(), file)
	return err
}
