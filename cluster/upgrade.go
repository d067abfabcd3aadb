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
		c.View(func(machine *fsm.Machine) { upgrade = Upgrade{machine.Version(), machine.Version()} })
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
		return c.commit(ctx, &fsm.RaiseVersion{To: upgrade.To})
	})
	return upgrade, err
}

// ReleaseHold lets expiry, schedules and auto-delete run in a restored cluster, and reports whether they were held.
func (c *Cluster) ReleaseHold(ctx context.Context) (held bool, err error) {
	if err := c.Barrier(ctx); err != nil {
		return false, err
	}
	c.View(func(machine *fsm.Machine) { held = machine.OnHold() })
	return held, c.commit(ctx, &fsm.ReleaseHold{})
}
