package consensus

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/raft"

	"raftbus/cluster/member"
)

// addressOf puts a member's whole record into the library's address field, which is free because the
// transport finds nodes by id. The record thus changes in the same entry as the membership, and is known before any replay.
func addressOf(m member.Member) raft.ServerAddress {
	return raft.ServerAddress(url.Values{
		"id": {m.ID}, "name": {m.Name}, "region": {m.Region}, "address": {m.Address}, "replica": {strconv.FormatBool(m.Replica)},
	}.Encode())
}

func memberOf(server raft.Server) member.Member {
	record, _ := url.ParseQuery(string(server.Address))
	return member.Member{
		ID: string(server.ID), Name: record.Get("name"), Region: record.Get("region"), Address: record.Get("address"),
		Replica: record.Get("replica") == "true", Voter: server.Suffrage == raft.Voter,
	}
}

// MembersOf reads the records in a configuration.
func MembersOf(configuration raft.Configuration) member.List {
	members := make(member.List, len(configuration.Servers))
	for i, server := range configuration.Servers {
		members[i] = memberOf(server)
	}
	return members
}

// ConfigurationOf is the reverse of MembersOf.
func ConfigurationOf(members member.List) (configuration raft.Configuration) {
	for _, m := range members {
		server := raft.Server{ID: raft.ServerID(m.ID), Address: addressOf(m), Suffrage: raft.Nonvoter}
		if m.Voter {
			server.Suffrage = raft.Voter
		}
		configuration.Servers = append(configuration.Servers, server)
	}
	return configuration
}

func (r *Raft) configuration() raft.Configuration {
	if !r.Started() {
		return raft.Configuration{}
	}
	return r.library.Load().GetConfiguration().Configuration()
}

// Members is the latest membership that this node has, which may not be committed yet.
func (r *Raft) Members() member.List {
	configuration, last := r.configuration(), r.members.Load()
	if last == nil || !slices.Equal(last.servers, configuration.Servers) {
		last = &parsedMembers{configuration.Servers, MembersOf(configuration)}
		r.members.Store(last)
	}
	return slices.Clone(last.members)
}

// parsedMembers saves reading the records again, which many loops would do at every tick.
type parsedMembers struct {
	servers []raft.Server
	members member.List
}

// AddVoter stores a member's record and gives it a vote at once, so it must have caught up.
func (r *Raft) AddVoter(ctx context.Context, m member.Member) error {
	return await(ctx, r.library.Load().AddVoter(raft.ServerID(m.ID), addressOf(m), 0, r.env.LeaseLimit()))
}

// Record stores a member's record. A new member gets no vote, and a voter keeps its own.
func (r *Raft) Record(ctx context.Context, m member.Member) error {
	return await(ctx, r.library.Load().AddNonvoter(raft.ServerID(m.ID), addressOf(m), 0, r.env.LeaseLimit()))
}

// Demote takes a member's vote away.
func (r *Raft) Demote(ctx context.Context, id string) error {
	return await(ctx, r.library.Load().DemoteVoter(raft.ServerID(id), 0, r.env.LeaseLimit()))
}

// Remove takes a member out.
func (r *Raft) Remove(ctx context.Context, id string) error {
	return await(ctx, r.library.Load().RemoveServer(raft.ServerID(id), 0, r.env.LeaseLimit()))
}

// ForgetFormerMembers gives up the transport's goroutines and connections for nodes that are no longer members.
func (r *Raft) ForgetFormerMembers() {
	r.transport.Retain(func() []raft.Server { return r.configuration().Servers })
}
