package datadir

import (
	"crypto/rand"
	"strings"

	"raftbus/cluster/member"
	"raftbus/snapshots/durable"
)

// Identity is what a data folder knows about itself.
type Identity struct {
	Node     string `json:"node"`
	Name     string `json:"name"`
	LogStore string `json:"logStore"`
	// Cluster is empty until the node forms or joins one. Until then it has never voted, and its log means nothing.
	Cluster    string   `json:"cluster"`
	Generation uint64   `json:"generation"`
	Timeline   Timeline `json:"history,omitzero"`
	// Founders is the first membership, kept by those in it.
	Founders member.List `json:"founders,omitempty"`
	// FoundingVersion is the machine version that the founders started at. The first release left it out.
	FoundingVersion uint32 `json:"foundingVersion,omitempty"`
	// MachineVersion is the highest that the folder's data has reached. Read it with Version.
	MachineVersion uint32 `json:"machineVersion,omitempty"`
	// JoinOnly marks a node that knows a cluster exists, such as one that set its data aside. It never forms another.
	JoinOnly bool `json:"joinOnly,omitempty"`
	// Unstarted marks a restored folder until its node has made sure that it serves beside no other cluster.
	Unstarted bool `json:"unstarted,omitempty"`
	Fence
	Takeover
	// Rejoin is set on a node that has set its data aside.
	Rejoin *Rejoin `json:"rejoin,omitempty"`
}

// Version is the format of the folder's records, and the protocol that the node asks of its peers.
// Unlike the machine's own version, it is known before the log has been replayed.
func (i *Identity) Version() uint32 { return max(i.MachineVersion, 1) }

// HighestGeneration is the highest generation that the node is in, has promised or has met.
func (i *Identity) HighestGeneration() uint64 { return max(i.Generation, i.Promised, i.Superseded) }

// Timeline tells apart two generations that have the same number.
//
// Nothing can keep an operator from recovering two survivors, or make a wiped node remember what
// it promised. Both sides then count the same generation, terms and indexes for different entries,
// and Raft would take their logs for equal. So each recovery and forced promotion draws a random id.
type Timeline struct {
	// ID is empty until the first recovery or forced promotion.
	ID string `json:"id"`
	// Parent is the ID of the timeline whose log a forced promotion carried on.
	Parent string `json:"parent,omitempty"`
}

// Fence is the part of a node's identity that keeps it out of its generation, also over restarts.
type Fence struct {
	// Fenced stops all Raft traffic, and so everything that a client could see.
	Fenced bool `json:"fenced,omitempty"`
	// Promised is the generation that a forced promotion has asked this node to wait for.
	Promised uint64 `json:"pledge,omitempty"`
	// Superseded is a later generation that is known to exist.
	Superseded uint64 `json:"superseded,omitempty"`
}

// Takeover is what a node knows of a forced promotion that a majority of its region has yet to store. It is zero otherwise.
type Takeover struct {
	// Tentative means that the node's generation is that promotion's.
	Tentative bool `json:"tentative,omitempty"`
	// Base is the term and the index at which the log ended before the promotion added to it.
	Base [2]uint64 `json:"base,omitzero"`
}

// NewID is a random id for a node, a cluster or a timeline.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// Mark is a point that a node's disk has reached, and can never fall behind within one generation.
type Mark struct {
	// Run tells one process from the next.
	Run        string `json:"run"`
	Generation uint64 `json:"generation"`
	Term       uint64 `json:"term"`
	Index      uint64 `json:"index"`
}

// Peers is what a node remembers of the others. A repair finds them by it when the log is unreadable.
type Peers struct {
	Name    string          `json:"name"`
	Members member.List     `json:"members"`
	Marks   map[string]Mark `json:"marks"`
}

// ReadPeers gives nothing for a damaged file, since the next WritePeers replaces it.
func (f *Folder) ReadPeers() (known Peers) {
	if durable.ReadRecord(f.File(PeersName), &known) != nil {
		return Peers{}
	}
	return known
}

// WritePeers replaces what the node remembers of the others.
func (f *Folder) WritePeers(known Peers) error {
	return durable.WriteRecord(f.File(PeersName), f.Identity().Version(), known)
}
