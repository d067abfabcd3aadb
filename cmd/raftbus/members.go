package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cluster"
	"raftbus/cluster/offline"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

// operate calls an endpoint that acts on the whole cluster, and may wait for a node to drain.
func (v *invocation) operate(endpoint, node string, out any) error {
	return v.callWithin(time.Minute, http.MethodPost, client.Endpoint(endpoint, model.Path{}, "name", node), nil, out)
}

func newNodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "node",
		Short: "Prepare a node's stop, remove one, move leadership, or recover from a lost majority",
		Long:  "Change the cluster's members. To add one, start it with `raftbus serve --join`.",
	}
	command.AddCommand(newPrepareStopCommand(), newRemoveNodeCommand(), newTransferCommand(), newRecoverCommand())
	return command
}

func newRemoveNodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a node out of the cluster for good",
		Long: "Take a node out of the cluster for good. Its copies of namespaces move to other nodes first.\n" +
			"If it is running, it then drains and exits.\n" +
			"This is refused if the voters that are left would have no healthy majority.",
		Args: cobra.ExactArgs(1),
	}
	consent := addConsent(command)
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		name := v.args[0]
		if err := consent.ask(v.ctx, "Remove the node %s from the cluster at %s? It can return only with an empty data folder.", name, v.client.Node); err != nil {
			return err
		}
		if err := vacate(v, name); err != nil {
			return err
		}
		if err := v.operate("remove-node", name, nil); err != nil {
			return err
		}
		return v.done(map[string]string{"removed": name}, "Removed %s.", name)
	})
	return command
}

func newTransferCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "transfer-leadership [NAME]",
		Short: "Make a node the leader, by default the most advanced follower",
		Args:  cobra.MaximumNArgs(1),
	}
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		var answer api.Leader
		if err := v.operate("transfer-leadership", cmp.Or(v.args...), &answer); err != nil {
			return err
		}
		return v.done(answer, "The leader is %s.", cmp.Or(answer.Leader, "being elected"))
	})
	return command
}

func newRecoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover [--data DIR]",
		Short: "Revive a cluster from one stopped survivor, after losing a majority for good",
		Long: "Make one stopped node the only voter of its cluster, after a majority has been lost for good.\n" +
			"It says what may be lost, and asks. Run it on one survivor only: the one with the latest entry.",
		Args: cobra.NoArgs,
	}
	dataDir, consent := addDataFlag(command, "the survivor's data folder `DIR`"), addConsent(command)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		// Even a recovery that is declined has made working files.
		handOver := keepOwner(*dataDir)
		defer func() { err = errors.Join(err, handOver()) }()
		recovery, err := offline.PlanRecovery(command.Context(), *dataDir)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, recovery.Close()) }()
		survivor := recovery.Survivor
		fmt.Fprintln(os.Stderr, printableLines(describeRecovery(survivor, recovery.Damage)))
		if err := consent.ask(command.Context(), "Make %s the only voter of cluster %s?", survivor.Name, survivor.ClusterID); err != nil {
			return err
		}
		if err := recovery.Commit(); err != nil {
			return err
		}
		return (&invocation{json: *asJSON}).done(survivor, "Recovered. Start %s as usual, and then the other nodes with new data folders. Keep their old ones, which may hold what it lacks.", survivor.Name)
	}
	return command
}

func describeRecovery(survivor offline.Survivor, damage error) string {
	text := fmt.Sprintf(`%s holds %s. Its latest entry is from %s (term %d, index %d).
Of several survivors, recover only the one with the highest term, and then index.

What may be lost:
  - Whatever the cluster acknowledged after that entry. Such sends are gone, and messages completed since then are delivered again.
  - Every lock. Locked messages are delivered again, and sessions are free.
  - The other members: %s. They can return only with new data folders. Keep their old ones, which "raftbus export" still reads.
`, survivor.Name, counted(survivor.Messages, "message"), showTime(survivor.LastEntry), survivor.Term, survivor.Index,
		cmp.Or(strings.Join(survivor.Dropped, ", "), "none"))
	if damage != nil {
		text += fmt.Sprintf("  - What this folder held after that entry, since %v. What is left of the log is kept in the data folder, as damaged-log-*.\n", damage)
	}
	if survivor.Superseded {
		text += "  - All that a later generation has done: this node was replaced by a promotion or a recovery. Go on only if that is lost too.\n"
	}
	if len(survivor.Listening) > 0 {
		text += fmt.Sprintf("\nStill running, and perhaps holding more: %s.\n", strings.Join(survivor.Listening, ", "))
	}
	return text
}

func newUpgradeCommand() *cobra.Command {
	finalize := &cobra.Command{
		Use:   "finalize",
		Short: "Turn on the new release's formats and behaviour, once every node runs it",
		Long: "Raise the cluster's machine version to the one that its nodes' release supports.\n" +
			"Until then any node can go back to the earlier release. Afterwards none can.",
		Args: cobra.NoArgs,
	}
	finalize.RunE = addClientFlags(finalize).run(func(v *invocation) error {
		var upgrade cluster.Upgrade
		if err := v.operate("finalize-upgrade", "", &upgrade); err != nil {
			return err
		}
		if upgrade.To == upgrade.From {
			return v.done(upgrade, "Nothing to finalize: the machine version is %d, the newest that the nodes support.", upgrade.To)
		}
		return v.done(upgrade, "Raised the machine version from %d to %d.", upgrade.From, upgrade.To)
	})
	// Scripts give --yes to every command that cannot be undone. This one's name is its question.
	addConsent(finalize)
	finalize.Flags().Lookup("yes").Hidden = true
	command := &cobra.Command{Use: "upgrade", Short: "Finish a rolling upgrade"}
	command.AddCommand(finalize)
	return command
}
