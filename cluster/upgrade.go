package cluster

import (
	"context"
	"fmt"
	"strings"

	"raftbus/fsm"
)

const callFinalize = "finalize-upgrade"

// Upgrade is the machine version before and after FinalizeUpgrade. They are equal if there was nothing to do.
type Upgrade struct {
	From uint32 `json:"from"`
	To   uint32 `json:"to"`
}

// FinalizeUpgrade raises the machine version to the newest that any member supports. It refuses
// unless every member, replicas too, answers that it supports it. Any node may be asked.
func (c *Cluster) FinalizeUpgrade(ctx context.Context) (Upgrade, error) {
	return askLeader(ctx, c, callFinalize, nothing{}, c.finalize)
}

// finalize runs on the leader, and keeps the membership still meanwhile.
func (c *Cluster) finalize(ctx context.Context, _ nothing) (upgrade Upgrade, err error) {
	err = c.changeMembership(ctx, func() error {
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		proposer := c.office.Load()
		if proposer == nil {
			return errNotLeader
		}
		upgrade.From = c.MachineVersion()
		upgrade.To = upgrade.From
		members := c.members()
		answers := askAll(ctx, c.leaseLimit(), members, c.describeMember)
		for _, answer := range answers {
			upgrade.To = max(upgrade.To, answer.result.MachineVersion)
		}
		var obstacles []string
		for i, answer := range answers {
			if answer.err != nil {
				obstacles = append(obstacles, members[i].Name+" does not answer (start it, or remove it)")
			} else if supported := answer.result.MachineVersion; supported < upgrade.To {
				obstacles = append(obstacles, fmt.Sprintf("%s supports only version %d (upgrade it)", members[i].Name, supported))
			}
		}
		if len(obstacles) > 0 {
			return fmt.Errorf("every member must support machine version %d, but %s", upgrade.To, strings.Join(obstacles, ", and "))
		}
		if upgrade.To == upgrade.From {
			return nil
		}
		return c.raiseVersion(proposer, upgrade.To)
	})
	return upgrade, err
}

// raiseVersion bypasses the node's stream, which would resend the command to a later leader that may
// have admitted a node of the earlier release. For the same reason it keeps the membership still
// until the command is applied or can no longer be proposed, even if the caller has given up.
func (c *Cluster) raiseVersion(proposer *office, version uint32) error {
	proposer.offer(unnumbered(nil, &fsm.RaiseVersion{To: version}))
	if !pollUntil(proposer.running, func() bool { return c.folder.identity().version() >= version }) {
		return errNotLeader
	}
	c.logger.Info("finalized the upgrade", "machine_version", version)
	return nil
}

// AtNewestVersion reports whether this node's data is at the highest machine version that it supports.
func (c *Cluster) AtNewestVersion() bool {
	return c.folder.identity().version() == fsm.SupportedVersion
}

// awaitsFinalize reports whether the version in force is below one that a node supports. A node
// that has yet to catch up does not know which is in force, and raises no false alarm.
func (c *Cluster) awaitsFinalize(supported uint32) bool {
	return c.standing.hasRegistered() && c.folder.identity().version() < supported
}

// ReleaseHold lets expiry, schedules and auto-delete run in a restored cluster, and reports whether they were held.
func (c *Cluster) ReleaseHold(ctx context.Context) (held bool, err error) {
	if err := c.Barrier(ctx); err != nil {
		return false, err
	}
	c.View(func(machine *fsm.Machine) { held = machine.OnHold() })
	return held, c.commit(ctx, &fsm.ReleaseHold{})
}
