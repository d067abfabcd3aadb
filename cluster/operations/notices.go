package operations

import (
	"maps"
	"slices"

	"raftbus/cluster"
	"raftbus/cluster/member"
)

// Notices are what an operator should know of the namespaces other than default, beyond their copies' health.
type Notices struct {
	// HeldNamespaces were restored, and wait for ResumeTimers.
	HeldNamespaces []string `json:"heldNamespaces,omitempty"`
	// Mismatches are the copies whose state has been found to differ from another's.
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	// UnlistedFolders belong to no namespace that the cluster has, and to none that was deleted.
	UnlistedFolders []UnlistedFolder `json:"unlistedFolders,omitempty"`
}

// Mismatch is one node's finding.
type Mismatch struct {
	Namespace string `json:"namespace"`
	Node      string `json:"node"`
	Problem   string `json:"problem"`
}

// UnlistedFolder has a path within the node's data folder.
type UnlistedFolder struct {
	Node string `json:"node"`
	Path string `json:"path"`
}

// NoticesIn reads the nodes' reports.
func NoticesIn(reports []cluster.NodeAnswer[cluster.Report]) (notices Notices) {
	for _, answer := range reports {
		for _, id := range slices.Sorted(maps.Keys(answer.Value.Copies)) {
			report := answer.Value.Copies[id]
			if id != "" && report.Held && report.Healthy {
				notices.HeldNamespaces = append(notices.HeldNamespaces, report.Name)
			}
			if id != "" && report.StateMismatch != "" {
				notices.Mismatches = append(notices.Mismatches, Mismatch{report.Name, answer.Node, report.StateMismatch})
			}
		}
		for _, folder := range answer.Value.Unlisted {
			notices.UnlistedFolders = append(notices.UnlistedFolders, UnlistedFolder{answer.Node, folder.Path("")})
		}
	}
	notices.HeldNamespaces = member.Distinct(notices.HeldNamespaces)
	return notices
}
