package cluster

import (
	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/peer"
	"raftbus/cluster/rival"
	"raftbus/fsm"
)

// introduction puts together what this node says of itself in a handshake.
type introduction struct {
	folder *datadir.Folder
	raft   *consensus.Raft
	port   *port
	usage  *rival.Usage
	// join is the flag.
	join []string
}

func (i introduction) identity() peer.Identity {
	own := i.folder.Identity()
	identity := peer.Identity{
		Cluster: own.Cluster, Generation: own.Generation, History: own.Timeline.ID, Tentative: own.Tentative, Node: own.Node, Address: i.port.address,
		Leaderless: i.raft.Leader().ID == "" || !i.usage.Known(), Protocol: own.Version(), NewestProtocol: fsm.SupportedVersion,
	}
	members := i.raft.Members()
	identity.Claims, identity.Members = rival.Claims(identity, members.Addresses(), i.join), len(members)
	identity.Unused = !identity.Leaderless && own.Generation == 1 && i.usage.Unused()
	listed, _ := members.Find(own.Node)
	identity.Replica = listed.Replica && listed.Address == i.port.address
	return identity
}
