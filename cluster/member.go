package cluster

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/raft"
)

// member is a node's record in the Raft configuration.
//
// The transport finds nodes by id, which frees the configuration's address field to carry the whole
// record. It therefore changes in the same entry as the membership, and is known before any replay.
type member struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Region  string `json:"region,omitempty"`
	Address string `json:"address"`
	// Replica marks a member that is never given a vote by itself.
	Replica bool `json:"replica,omitempty"`
	Voter   bool `json:"voter,omitempty"`
}

func (m member) record() raft.ServerAddress {
	return raft.ServerAddress(url.Values{
		"id": {m.ID}, "name": {m.Name}, "region": {m.Region}, "address": {m.Address}, "replica": {strconv.FormatBool(m.Replica)},
	}.Encode())
}

func memberOf(server raft.Server) member {
	record, _ := url.ParseQuery(string(server.Address))
	return member{
		ID: string(server.ID), Name: record.Get("name"), Region: record.Get("region"), Address: record.Get("address"),
		Replica: record.Get("replica") == "true", Voter: server.Suffrage == raft.Voter,
	}
}

// servers is the latest configuration that this node has, which may not be committed yet.
func (c *Cluster) servers() []raft.Server {
	consensus := c.raft.Load()
	if consensus == nil {
		return nil
	}
	return consensus.GetConfiguration().Configuration().Servers
}

// members are the records in servers.
func (c *Cluster) members() []member {
	servers := c.servers()
	members := make([]member, len(servers))
	for i, server := range servers {
		members[i] = memberOf(server)
	}
	return members
}

// self is the record that this node should have. Once it is a member, the stored role holds.
func (c *Cluster) self() member {
	own := member{ID: c.NodeID(), Name: c.Name(), Region: c.config.Region, Address: c.port.address, Replica: c.joinsAsReplica()}
	if listed, isMember := findMember(c.members(), own.ID); isMember {
		own.Replica, own.Voter = listed.Replica, listed.Voter
	}
	return own
}

func findMember(members []member, id string) (member, bool) {
	if i := slices.IndexFunc(members, func(m member) bool { return m.ID == id }); i >= 0 {
		return members[i], true
	}
	return member{}, false
}

// namesakes are the other members that have a node's name.
func namesakes(members []member, node member) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.Name != node.Name || m.ID == node.ID })
}

func votersOf(members []member) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !m.Voter })
}

func majorityOf(voters int) int { return voters/2 + 1 }

// NameOf returns the name of the member with this id, or the id if it is no longer a member.
func (c *Cluster) NameOf(id string) string {
	if found, isMember := findMember(c.members(), id); isMember {
		return found.Name
	}
	return id
}
