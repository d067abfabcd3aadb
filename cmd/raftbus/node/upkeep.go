package node

import (
	"context"
	"strings"
	"time"

	"raftbus/cmd/raftbus/contact"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// keepKeysOnDisk has a snapshot follow the start and each change to the namespace's keys, issuers and
// roles. A node that restarts without a quorum replays no log, yet needs those and the CA to answer `status`.
func (s *service) keepKeysOnDisk(ctx context.Context) {
	for saved := (model.Namespace{}); ctx.Err() == nil; {
		s.cluster.View(func(m *fsm.Machine) {
			if now := m.Namespace(); now.Revision != saved.Revision || now.UpdatedAt != saved.UpdatedAt {
				saved = now
				s.cluster.SnapshotSoon()
			}
		})
		s.cluster.Beat(ctx, time.Second)
	}
}

// publishContact tells commands on this machine how to reach the node. A node whose disk is full serves without that.
func (n *Node) publishContact() {
	details := contact.Details{Address: n.door.LocalAddr(), Host: "localhost", ServerName: n.certificates.NameFromAuthority(), CA: string(n.authorityPEM())}
	// Commands print connection strings with this host.
	if names := n.config.Transport.HostNames; len(names) > 0 && !strings.HasPrefix(names[0], "*") {
		details.Host = names[0]
	}
	if err := contact.Write(n.config.Cluster.DataDir, details); err != nil {
		n.log.Warn("commands on this machine will need a connection string to reach this node", "error", err)
	}
}
