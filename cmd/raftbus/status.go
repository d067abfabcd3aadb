package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/cluster"
	"raftbus/cmd/raftbus/client"
	"raftbus/transport"
	"raftbus/transport/api"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the leader and the state of each node",
		Args:  cobra.NoArgs,
	}
	flags := addClientFlags(command)
	command.RunE = flags.quickCall(func(ctx context.Context, c *client.Client) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		if flags.json {
			return printJSON(status)
		}
		return printStatus(status)
	})
	return command
}

func printStatus(status api.Status) error {
	summary := [][]string{
		{"Cluster", cmp.Or(status.ClusterID, "not formed yet")},
		{"Leader", cmp.Or(status.Leader, "none")},
		{"Can lose", fmt.Sprintf("%d more of its voters", status.FailureTolerance)},
		{"Memory", memoryLine(status.Memory)},
		{"As seen by", status.Node},
	}
	summary = append(summary, advice(status)...)
	if status.Problem != "" {
		summary = append(summary, []string{"Problem", status.Problem})
	}
	for _, warning := range status.UnsafeSettings {
		summary = append(summary, []string{"UNSAFE SETTING", strings.Join(warning.Nodes, ", ") + ": " + warning.Problem})
	}
	for _, node := range status.Nodes {
		if node.StateMismatch != "" {
			summary = append(summary, []string{"STATE MISMATCH", node.Name + ": " + node.StateMismatch})
		}
		if node.DiskLow && node.Voter {
			summary = append(summary, []string{"DISK NEARLY FULL", node.Name + ": sends are refused on all nodes"})
		} else if node.DiskLow {
			summary = append(summary, []string{"DISK NEARLY FULL", node.Name})
		}
	}
	if err := printTable(summary); err != nil {
		return err
	}
	fmt.Println()
	rows := [][]string{{"NAME", "ROLE", "STATE", "REGION", "ADDRESS", "APPLIED", "LAG", "VERSION"}}
	for _, node := range status.Nodes {
		state, applied, lag := "unreachable", "-", "-"
		if node.Reachable {
			state, applied, lag = "behind", strconv.FormatUint(node.AppliedIndex, 10), strconv.FormatUint(node.Lag, 10)
		}
		if node.Healthy {
			state = "healthy"
		}
		if node.Reachable && !node.Voter && node.Role != cluster.RoleReplica {
			state = "joining"
		}
		rows = append(rows, []string{node.Name, node.Role, state, cmp.Or(node.Region, "-"), node.Address, applied, lag, cmp.Or(node.Version, "-")})
	}
	return printTable(rows)
}

func memoryLine(memory cluster.MemoryStatus) string {
	if memory.BudgetBytes == 0 {
		return "not reported by this node's release"
	}
	line := fmt.Sprintf("messages and entities take %d of the %d MiB that %s has for them", memory.StateBytes>>20, memory.BudgetBytes>>20, memory.LimitedBy)
	if memory.StateBytes > memory.BudgetBytes {
		line += ": nothing can be added until some are received, purged or deleted"
	}
	return line
}

// advice says what the cluster is waiting for an operator to do.
func advice(status api.Status) (rows [][]string) {
	var voters, answering, upgraded int
	for _, node := range status.Nodes {
		if node.Voter {
			voters++
		}
		if node.Voter && node.Reachable {
			answering++
		}
		if node.SupportedMachineVersion > status.MachineVersion {
			upgraded++
		}
	}
	if voters > 0 && 2*answering <= voters {
		rows = append(rows, []string{"No quorum", fmt.Sprintf(
			"%d of %d voters answer: bring the others back, or if they are lost for good, see `raftbus node recover --help`", answering, voters)})
	}
	// A node of the first release reports neither that nor a budget, and is as likely to be asked as any other.
	if status.Unfinalized || upgraded > 0 && status.Memory.BudgetBytes == 0 {
		rows = append(rows, []string{"Upgrade", fmt.Sprintf(
			"not finalized, so new features are off. %d of %d nodes are upgraded: once all are, run `raftbus upgrade finalize`", upgraded, len(status.Nodes))})
	}
	if status.Held {
		rows = append(rows, []string{"Held", "restored from a backup: expiry, schedules and auto-delete wait for `raftbus resume`"})
	}
	return rows
}

func newHealthCommand() *cobra.Command {
	var live, ready bool
	command := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if a node can serve clients, and with 1 if not",
		Args:  cobra.NoArgs,
	}
	flags := addClientFlags(command)
	flags.onlyHealth = true
	command.Flags().BoolVar(&live, "live", false, "ask only whether the process works")
	command.Flags().BoolVar(&ready, "ready", false, "ask whether the node is a caught-up member, in any role")
	command.MarkFlagsMutuallyExclusive("live", "ready")
	command.RunE = flags.quickCall(func(ctx context.Context, c *client.Client) error {
		path := "/health"
		if live {
			path += "/live"
		} else if ready {
			path += "/ready"
		}
		var health transport.Health
		if err := getWithoutKey(ctx, c, path, &health); err != nil {
			return err
		}
		if flags.json {
			if err := printJSON(health); err != nil {
				return err
			}
		}
		if health.Status != "healthy" {
			return fmt.Errorf("%s is not healthy: %s", c.Node, health.Message)
		}
		if !flags.json {
			fmt.Println("healthy")
		}
		return nil
	})
	return command
}

// getWithoutKey reads a JSON answer into out, also one with status 503.
func getWithoutKey(ctx context.Context, c *client.Client, path string, out any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL(path), nil)
	if err != nil {
		return err
	}
	response, err := c.DoWithoutKey(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return c.Unreachable(err)
	}
	expected := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusServiceUnavailable
	if !expected || json.Unmarshal(body, out) != nil {
		return fmt.Errorf("%s answered %s: %.300s", c.Node, response.Status, body)
	}
	return nil
}
