package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"raftbus/cluster/directory"
	"raftbus/cluster/wait"
)

// A forced promotion or a recovery of default can take the directory back to before a namespace was
// created. That namespace's own group still has its messages, so the nodes that knew it list it again.

// droppedSince lists the ready namespaces that last knew and next does not, unless an operator has deleted them.
func droppedSince(last, next *knownCluster, home *Namespace) []directory.Record {
	if last.Cluster != next.Cluster {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(last.Dropped, last.Directory.Namespaces), func(record directory.Record) bool {
		_, listed := next.Directory.FindID(record.ID)
		return listed || record.State != directory.Ready || home.group.Value(directory.Tombstone(record.ID)) != nil
	})
}

func (n *Node) relistDropped(ctx context.Context) {
	for wait.Beat(ctx, time.Second) {
		for _, record := range n.view.latest().Dropped {
			if err := n.ChangeDirectory(ctx, func(d *directory.Directory) error { return n.relist(d, record) }); err != nil {
				n.env.Log.WarnRarely("cannot put a namespace back that the directory has lost", "namespace", record.Name, "error", err)
			}
		}
	}
}

func (n *Node) relist(d *directory.Directory, record directory.Record) error {
	home := n.Default()
	if home == nil {
		return ErrUnavailable
	}
	if _, listed := d.FindID(record.ID); listed || home.group.Value(directory.Tombstone(record.ID)) != nil {
		return nil
	}
	for _, host := range append([]string{record.Name}, record.Hosts...) {
		if other, taken := d.ForHost(host); taken && (other.Name == host || slices.Contains(other.Hosts, host)) {
			return fmt.Errorf("%s now belongs to another namespace. Its copies stay on the disks until that one gives it up", host)
		}
	}
	n.env.Log.Warn("audit", "action", "namespace listed again", "target", record.Name)
	d.Namespaces = append(d.Namespaces, record)
	return nil
}
