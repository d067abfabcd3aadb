package cluster

import (
	"context"
	"fmt"
	"strings"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

var callFinalize = control.Call[control.Nothing, Upgrade]{Name: "finalize-upgrade"}

// Upgrade is the machine version before and after FinalizeUpgrade. They are equal if there was nothing to do.
type Upgrade struct {
	From uint32 `json:"from"`
	To   uint32 `json:"to"`
}

// upgrader raises the machine version once every member supports it.
type upgrader struct {
	env    host.Env
	folder *datadir.Folder
	group  *group.Group
	calls  *control.Client
}

func newUpgrader(env host.Env, folder *datadir.Folder, hosted *group.Group, calls *control.Client) *upgrader {
	u := &upgrader{env: env, folder: folder, group: hosted, calls: calls}
	callFinalize.Handle(calls.Registry, u.finalize)
	return u
}

// finalize runs on the leader, and keeps the membership still meanwhile.
func (u *upgrader) finalize(ctx context.Context, _ control.Nothing) (upgrade Upgrade, err error) {
	err = u.group.Membership.Change(ctx, func() (err error) {
		if err := u.group.Barrier(ctx); err != nil {
			return err
		}
		// The check of the members is good for this run of the leader only. Another leader may admit a node of the earlier release.
		run, err := u.group.Leader.Run()
		if err != nil {
			return err
		}
		upgrade.From = u.group.MachineVersion()
		upgrade.To, err = u.newestSupported(ctx, upgrade.From)
		if err != nil || upgrade.To == upgrade.From {
			return err
		}
		return u.raiseVersion(run, upgrade.To)
	})
	return upgrade, err
}

// newestSupported is the highest version that any member supports. It fails unless all of them do.
func (u *upgrader) newestSupported(ctx context.Context, inForce uint32) (uint32, error) {
	newest, members := inForce, u.group.Raft.Members()
	answers := u.calls.DescribeEach(ctx, u.env.LeaseLimit(), members)
	for _, answer := range answers {
		newest = max(newest, answer.Result.MachineVersion)
	}
	var obstacles []string
	for i, answer := range answers {
		if answer.Err != nil {
			obstacles = append(obstacles, members[i].Name+" does not answer (start it, or remove it)")
		} else if supported := answer.Result.MachineVersion; supported < newest {
			obstacles = append(obstacles, fmt.Sprintf("%s supports only version %d (upgrade it)", members[i].Name, supported))
		}
	}
	if len(obstacles) > 0 {
		return newest, fmt.Errorf("every member must support machine version %d, but %s", newest, strings.Join(obstacles, ", and "))
	}
	return newest, nil
}

// raiseVersion bypasses the node's stream, which would resend the command to a later leader. It keeps the
// membership still until the command is applied or can no longer be proposed, even if the caller has given up.
func (u *upgrader) raiseVersion(run group.Run, version uint32) error {
	run.Offer(&fsm.RaiseVersion{To: version})
	if !wait.Until(run.Context(), func() bool { return u.folder.Identity().Version() >= version }) {
		return control.ErrNotLeader
	}
	u.env.Log.Info("finalized the upgrade", "machine_version", version)
	return nil
}

// awaitsFinalize reports whether the version in force is below one that a node supports. A node
// that has yet to catch up does not know which is in force, and raises no false alarm.
func (u *upgrader) awaitsFinalize(supported uint32) bool {
	return u.group.Readiness.HasRegistered() && u.folder.Identity().Version() < supported
}
