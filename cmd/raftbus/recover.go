package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/cluster/datadir"
	"raftbus/cluster/offline"
)

// recoverer is one run of `node recover`.
type recoverer struct {
	consent *consent
	secrets list
	json    bool
	// hasNamespaces means that the cluster has more than default.
	hasNamespaces bool
}

func newRecoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover [--data DIR] [--namespace NAME]",
		Short: "Revive a cluster or a namespace from one stopped survivor, after losing a majority for good",
		Long: "Make one stopped node the only voter of each of its namespaces that has lost a majority for good.\n" +
			"For each it says what may be lost, and asks. The others are left as they are.\n" +
			"Recover a namespace on one survivor only: the one with the latest entry.",
		Args: cobra.NoArgs,
	}
	dataDir, r := addDataFlag(command, "the survivor's data folder `DIR`"), &recoverer{consent: addConsent(command)}
	namespace := addReachFlag(command, "recover only the namespace `NAME`")
	command.Flags().BoolVar(&r.json, "json", false, "print JSON, one object for each namespace that is recovered")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		secrets, err := secret(clusterSecretVariable)
		if err := errors.Join(err, r.secrets.Set(secrets)); err != nil {
			return err
		}
		copies, err := offline.Copies(*dataDir, namespace.name)
		if err != nil {
			return err
		}
		r.hasNamespaces = datadir.HasNamespaces(*dataDir)
		// Even a recovery that is declined has made working files.
		handOver := keepOwner(*dataDir)
		return errors.Join(r.recoverEach(command.Context(), copies), handOver())
	}
	return command
}

// recoverEach fails if any copy that needs a recovery did not get it, or if none needs one.
func (r *recoverer) recoverEach(ctx context.Context, copies []offline.Copy) error {
	var failures, needless []error
	for _, each := range copies {
		err := r.recoverCopy(ctx, each)
		if _, isNeedless := errors.AsType[offline.NeedlessError](err); isNeedless {
			needless = append(needless, err)
		} else if err != nil {
			failures = append(failures, inNamespace(each.Name, err))
		}
		if ctx.Err() != nil {
			return errors.Join(append(failures, ctx.Err())...)
		}
	}
	if len(needless) == len(copies) {
		return errors.Join(needless...)
	}
	for _, reason := range needless {
		fmt.Fprintln(os.Stderr, printable("Left as it is: "+reason.Error()))
	}
	return errors.Join(failures...)
}

func (r *recoverer) recoverCopy(ctx context.Context, of offline.Copy) (err error) {
	recovery, err := offline.PlanRecovery(ctx, of, r.secrets)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, recovery.Close()) }()
	survivor := recovery.Survivor
	subject, next := of.Subject(), "The other nodes need nothing: each sets its earlier copy aside, and gets a new one."
	if of.Name == "" {
		subject = "cluster " + survivor.ClusterID
	}
	if !r.hasNamespaces {
		next = "Then start the other nodes with new data folders. Keep their old ones, which may hold what it lacks."
	}
	fmt.Fprintln(os.Stderr, printableLines(describeRecovery(survivor, recovery.Damage)))
	if err := r.consent.ask(ctx, "Make %s the only voter of %s?", survivor.Name, subject); err != nil {
		return err
	}
	if err := recovery.Commit(); err != nil {
		return err
	}
	return (&invocation{json: r.json}).done(survivor, "Recovered %s. Start %s as usual. %s", of.Subject(), survivor.Name, next)
}

func describeRecovery(survivor offline.Survivor, damage error) string {
	text := fmt.Sprintf(`%s holds %s%s. Its latest entry is from %s (term %d, index %d).
Of several survivors, recover only the one with the highest term, and then index.

What may be lost:
  - Whatever the cluster acknowledged after that entry. Such sends are gone, and messages completed since then are delivered again.
  - Every lock. Locked messages are delivered again, and sessions are free.
  - The other members: %s. They can return only with new copies. Keep their old ones, which "raftbus export" still reads.
`, survivor.Name, counted(survivor.Messages, "message"), ofNamespace(survivor.Namespace), showTime(survivor.LastEntry), survivor.Term, survivor.Index,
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
