package placement

import (
	"fmt"
	"time"

	"raftbus/cluster/directory"
	"raftbus/cluster/host"
	"raftbus/cluster/placement/plan"
)

// awayAfter is how long a move waits for a node that is silent.
const awayAfter = 30 * time.Second

// clocks measure how long each node and group has been as it is now. They start at zero with each controller.
type clocks struct {
	env          host.Env
	rebuildAfter time.Duration
	// now counts only the time in which the controller was looking, so that a process that was paused blames nobody.
	now      time.Duration
	tickedAt time.Time
	// began has the start of each condition that was seen in this round, and earlier those of the last.
	began, earlier map[string]time.Duration
}

func newClocks(env host.Env, rebuildAfter time.Duration) *clocks {
	return &clocks{env: env, rebuildAfter: rebuildAfter, tickedAt: time.Now()}
}

// tick starts a round.
func (c *clocks) tick() {
	c.now += min(time.Since(c.tickedAt), idlePause+2*c.env.AnswerLimit())
	c.tickedAt, c.earlier, c.began = time.Now(), c.began, map[string]time.Duration{}
}

// lasted is how long a condition has been seen in every round.
func (c *clocks) lasted(condition ...any) time.Duration {
	key := fmt.Sprintln(condition...)
	if _, seen := c.began[key]; !seen {
		c.began[key] = c.now
		if since, goesOn := c.earlier[key]; goesOn {
			c.began[key] = since
		}
	}
	return c.now - c.began[key]
}

// restartTerm has a namespace's leader count as new.
func (c *clocks) restartTerm(id string) { c.began[fmt.Sprintln("undisturbed", id)] = c.now }

// annotate adds to a plan what only time can tell.
func (c *clocks) annotate(planned *plan.Cluster, s survey, d *directory.Directory) *plan.Cluster {
	steady := c.env.LeaseLimit()
	for i := range planned.Nodes {
		node := &planned.Nodes[i]
		switch lasted := c.lasted("node", node.Name, node.Presence); {
		case node.Presence == plan.Up:
			node.Steady = lasted >= steady
		case c.rebuildAfter > 0 && lasted >= c.rebuildAfter:
			node.Presence = plan.Lost
		case lasted >= awayAfter:
			node.Presence = plan.Away
		}
	}
	for i, record := range d.Namespaces {
		if min(c.lasted("term", record.ID, s.group(record.ID).Term), c.lasted("undisturbed", record.ID)) < steady {
			planned.Namespaces[i].LeaderStays = true
		}
	}
	return planned
}

// silence is zero for a node that is up.
func (c *clocks) silence(s survey, name string) time.Duration {
	if _, up := s.answers[name]; up {
		return 0
	}
	return c.lasted("node", name, plan.Silent)
}
