package dev

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"raftbus/cluster/wait"
	"raftbus/cmd/raftbus/client"
	"raftbus/transport/api"
)

const trustHelp = `Sending and receiving need nothing more, nor do the JS and .NET administration clients.
The others always use HTTPS, and must trust this cluster's CA, %[1]s
  Go      SSL_CERT_FILE=<that file> on Linux; elsewhere RootCAs in ClientOptions.Transport
  Python  connection_verify="<that file>"
  Java    keytool -importcert -cacerts -alias raftbus -file <that file>; it also needs port 443
`

func (c *cluster) print(text string) {
	c.outputMu.Lock()
	defer c.outputMu.Unlock()
	fmt.Fprint(c.Output, text)
}

func (c *cluster) event(format string, values ...any) {
	c.print(time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, values...) + "\n")
}

// announce waits until every node is ready, says how to use the cluster and returns its leader.
func (c *cluster) announce(ctx context.Context) (leader string, err error) {
	ctx, cancel := context.WithTimeout(ctx, startupLimit)
	defer cancel()
	for leader == "" {
		if !wait.For(ctx, startupPoll) {
			return "", fmt.Errorf("the nodes did not become healthy: see their logs in %s", c.Dir)
		}
		if !slices.ContainsFunc(c.nodes, func(n *node) bool { return !n.ready.Load() }) {
			leader = c.findLeader(ctx)
		}
	}
	var authority api.Authority
	if err := c.nodes[0].client.Call(ctx, http.MethodGet, "ca", nil, &authority); err != nil {
		return "", err
	}
	caFile := filepath.Join(c.Dir, "ca.pem")
	if err := os.WriteFile(caFile, []byte(authority.Certificate), 0o644); err != nil {
		return "", err
	}

	var text strings.Builder
	for _, warning := range c.entityWarnings() {
		fmt.Fprintln(&text, "warning:", warning)
	}
	fmt.Fprintf(&text, "raftbus is ready. Its connection string is\n\n%s\n\n", client.DevConnectionString(c.Port))
	heading := fmt.Sprintf("%-5s %-8s %-9s %s", "NODE", "PID", "ROLE", "ADDRESS")
	if c.Geo {
		heading += "          REGION"
	}
	fmt.Fprintln(&text, heading)
	for _, n := range c.nodes {
		role := "follower"
		if n.name == leader {
			role = "leader"
		} else if n.region != c.regionOf(leader) {
			role = "replica"
		}
		fmt.Fprintln(&text, strings.TrimSpace(fmt.Sprintf("%-5s %-8d %-9s %-16s %s", n.name, n.pid.Load(), role, n.addr, n.region)))
	}
	fmt.Fprintf(&text, "\nConsole:       http://localhost:%d/\nEntities:      %s\nData and logs: %s\n\n", c.Port, c.Entities, c.Dir)
	text.WriteString(c.httpPortNote())
	fmt.Fprintf(&text, trustHelp, caFile)
	text.WriteString(c.jmsHelp(caFile))
	text.WriteString(c.identityNote())
	if c.Geo {
		text.WriteString(c.rehearsal(c.regionOf(leader)))
	}
	text.WriteString("\nKill a node to see a failover; it is restarted. Ctrl-C stops the cluster.\n\n")
	c.print(text.String())
	return leader, nil
}

func (c *cluster) httpPortNote() string {
	switch {
	case c.httpPortError != nil:
		return fmt.Sprintf("Port %d does not lead to this cluster (%v).\n"+
			"Only clients that always administer on that port need it, as NServiceBus does on %d.\n\n", c.HTTPPort, c.httpPortError, client.DevHTTPPort)
	case c.HTTPPort != 0:
		return fmt.Sprintf("Administration is on port %d too.\n\n", c.HTTPPort)
	default:
		return ""
	}
}

// entityWarnings picks from the nodes' logs what they had to say of the entities file.
func (c *cluster) entityWarnings() (warnings []string) {
	for _, n := range c.nodes {
		for _, line := range n.logLines() {
			_, warning, found := strings.Cut(line, `level=WARN msg="entities file" warning=`)
			if found && !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

// findLeader returns "" unless some healthy node knows of a leader.
func (c *cluster) findLeader(ctx context.Context) string {
	for _, n := range c.nodes {
		if !n.healthy.Load() {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		status, err := n.client.Status(ctx)
		cancel()
		if err == nil && status.Leader != "" {
			return status.Leader
		}
	}
	return ""
}

// reportLeaders prints each change of leader until ctx ends.
func (c *cluster) reportLeaders(ctx context.Context, leader string) {
	for wait.For(ctx, runningPoll) {
		current := c.findLeader(ctx)
		if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == current }); i >= 0 && current != leader {
			leader = current
			c.event("%s (pid %d) is now the leader", leader, c.nodes[i].pid.Load())
		}
	}
}
