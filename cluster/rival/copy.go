package rival

import (
	"context"
	"fmt"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
)

// CodeCopy marks the error of CheckMove, which the node that gets it must pass to Folder.MarkStopped.
const CodeCopy = "copy"

// CheckMove fails if a member claims a new address while it still answers at its recorded one.
// Both then run from copies of one data folder, and would vote and acknowledge as one node.
func CheckMove(ctx context.Context, calls *control.Client, recorded member.Member, claimed string) error {
	if recorded.Address == "" || recorded.Address == claimed {
		return nil
	}
	// The recorded address may be another name for the new one, so the answer's own address counts.
	there, err := control.Describe.AskAddress(ctx, calls, recorded.Address, control.Nothing{})
	if err != nil || there.Member.ID != recorded.ID || there.Member.Address == claimed {
		return nil
	}
	return &control.Error{Code: CodeCopy, Text: fmt.Sprintf("the data folder is a copy of that of %s, which is running at %s. Nothing was deleted. "+
		"To add a node, give it a --name and a new data folder of its own", recorded.Name, there.Member.Address)}
}

// CopyCheck is CheckMove as a node makes it of itself. A failure marks the folder, and the node must stop with it.
type CopyCheck struct {
	Env    host.Env
	Folder *datadir.Folder
	Calls  *control.Client
	// Address is this node's.
	Address func() string
}

// AtRemembered looks for the original at the address that the folder remembers.
func (c CopyCheck) AtRemembered(ctx context.Context) error {
	remembered, _ := c.Folder.ReadPeers().Members.Find(c.Folder.Identity().Node)
	return c.At(ctx, remembered.Address)
}

// At looks for the original at an address that a peer has recorded.
func (c CopyCheck) At(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, c.Env.AnswerLimit())
	defer cancel()
	own := c.Folder.Identity()
	if err := CheckMove(ctx, c.Calls, member.Member{ID: own.Node, Name: own.Name, Address: address}, c.Address()); err != nil {
		return c.Folder.MarkStopped(err.Error())
	}
	return nil
}
