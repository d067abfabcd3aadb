package dev

import (
	"fmt"
	"strconv"
	"strings"

	"raftbus/cmd/raftbus/client"
)

// regions are those of --geo. The first is the primary of a new cluster.
var regions = [...]string{"east", "west"}

const rehearsalHelp = `
%[1]s is the primary, and %[2]s its secondary. To rehearse, in another terminal:
%[5]s  raftbus geo status
A planned promotion, and back:
  raftbus geo promote %[2]s
  raftbus geo promote %[1]s
A disaster. Freeze the primary, since a node that is killed is restarted:
  kill -STOP %[3]s
  raftbus geo promote %[2]s --force --node %[4]s
Clients carry on with the same connection string. Then let the old primary return:
  kill -CONT %[3]s
It is fenced, sets its data aside for ` + "`raftbus export`" + `, and rejoins as the secondary.
`

func (n *node) regionFlags() []string {
	switch n.region {
	case "":
		return nil
	case regions[0]:
		return []string{"--region", n.region}
	}
	return []string{"--region", n.region, "--replica"}
}

func (c *cluster) regionOf(name string) string {
	for _, n := range c.nodes {
		if n.name == name {
			return n.region
		}
	}
	return ""
}

func (c *cluster) rehearsal(primary string) string {
	var pids []string
	var standby *node
	for _, n := range c.nodes {
		if n.region == primary {
			pids = append(pids, strconv.FormatInt(n.pid.Load(), 10))
		} else if standby == nil {
			standby = n
		}
	}
	var setup string
	if c.Port != client.DevPort {
		setup = fmt.Sprintf("  export RAFTBUS_CONNECTION_STRING='%s'\n", client.DevConnectionString(c.Port))
	}
	return fmt.Sprintf(rehearsalHelp, primary, standby.region, strings.Join(pids, " "), standby.addr, setup)
}
