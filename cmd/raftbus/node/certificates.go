package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"raftbus/cluster/datadir"
	"raftbus/cluster/directory"
	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/snapshots/durable"
	"raftbus/transport"
)

// authorityPath keeps the CA beside the other namespaces, whose clients need TLS while default is damaged.
func (n *Node) authorityPath() string {
	return filepath.Join(n.config.Cluster.DataDir, datadir.NamespacesName, "authority.json")
}

func (n *Node) loadSavedAuthority() {
	var stored []byte
	var authority *transport.Authority
	err := durable.ReadRecord(n.authorityPath(), &stored)
	if err == nil {
		authority, err = transport.ParseAuthority(stored)
	}
	if err == nil {
		n.certificates.SetAuthority(authority)
	} else if !errors.Is(err, os.ErrNotExist) {
		n.log.Warn("this node has no CA until it has read the namespace default", "error", err)
	}
}

// keepAuthorityOnDisk writes nothing for a cluster that has only default.
func (n *Node) keepAuthorityOnDisk(ctx context.Context) {
	var saved []byte
	_ = durable.ReadRecord(n.authorityPath(), &saved) // What cannot be read is written again.
	for warned := false; wait.Beat(ctx, wait.Tick); {
		authority := n.certificates.Authority()
		if authority == nil || !(router{n}).Several() || bytes.Equal(saved, authority.Stored()) {
			continue
		}
		err := datadir.MakeNamespaces(n.config.Cluster.DataDir)
		if err == nil {
			err = durable.WriteRecord(n.authorityPath(), fsm.Version2, authority.Stored())
		}
		if err == nil {
			saved = authority.Stored()
		} else if !warned {
			warned = true
			n.log.Warn("cannot save the CA for the other namespaces", "error", err)
		}
	}
}

// uncoveredHosts describes the namespaces that clients cannot reach with the operator's certificate.
func (n *Node) uncoveredHosts(records ...directory.Record) (problems []string) {
	for _, record := range records {
		if hosts := n.certificates.Uncovered(record.Name, record.Hosts); len(hosts) > 0 {
			problems = append(problems, fmt.Sprintf("the certificate in --tls-cert does not cover the namespace %q at %s: have it issued for that too",
				record.Name, strings.Join(hosts, ", ")))
		}
	}
	return problems
}
