package rival

import (
	"context"
	"fmt"

	"raftbus/cluster/control"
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

// CheckNotCopy fails if this node's folder was copied from a member that is running at the address which the folder remembers.
func (w *Watch) CheckNotCopy(ctx context.Context) error {
	remembered, _ := w.Folder.ReadPeers().Members.Find(w.Raft.ID)
	return w.CheckNotCopyOf(ctx, remembered.Address)
}

// CheckNotCopyOf is CheckNotCopy for an address that a peer has recorded.
func (w *Watch) CheckNotCopyOf(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, w.Env.AnswerLimit())
	defer cancel()
	recorded := member.Member{ID: w.Raft.ID, Name: w.Folder.Identity().Name, Address: address}
	if err := CheckMove(ctx, w.Calls, recorded, w.Self().Address); err != nil {
		return w.Folder.MarkStopped(err.Error())
	}
	return nil
}
