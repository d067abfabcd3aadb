package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"raftbus/broker/entities"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
)

// applier makes the cluster match an entities file.
type applier struct {
	dryRun bool
	yes    *consent
}

func newApplyCommand() *cobra.Command {
	var a applier
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make queues, topics and rules match an entities file",
		Long: "Make queues, topics and rules match an entities file, the emulator's Config.json, and show\n" +
			"the differences. It never deletes a queue, a topic or a subscription, and asks before\n" +
			"a change that can lose messages.\n\n" +
			"A file with one namespace is for that of the connection string. One with several names them,\n" +
			"and those that are missing are created.",
		Args: cobra.ExactArgs(1),
	}
	command.Flags().BoolVar(&a.dryRun, "dry-run", false, "only show the differences")
	a.yes = addConsent(command)
	command.RunE = addClientFlags(command).run(a.run)
	return command
}

func (a *applier) run(v *invocation) error {
	content, err := entities.ReadFile(v.args[0])
	if err != nil {
		return err
	}
	post := func(parameters ...any) (report entities.Report, err error) {
		if err := v.callWithin(transferTimeout, http.MethodPost, client.Endpoint("apply", model.Path{}, parameters...), content, &report); err != nil {
			return report, fmt.Errorf("%s: %w", v.args[0], err)
		}
		return report, nil
	}
	parameters := []any{"dryRun", a.dryRun}
	if !a.dryRun && !a.yes.given {
		plan, err := post("dryRun", true)
		if err == nil {
			err = a.confirm(v, plan)
		}
		if err != nil {
			return err
		}
		parameters = append(parameters, "riskDigest", plan.RiskDigest)
	}
	report, err := post(parameters...)
	if err != nil {
		return err
	}
	return a.print(v, report)
}

func (a *applier) confirm(v *invocation, plan entities.Report) error {
	if plan.RiskDigest == "" {
		return fmt.Errorf("%s runs an older release, which cannot tell what is at stake: check with --dry-run, then give --yes", v.client.Node)
	}
	return a.yes.askAboutRisks(v, plan)
}

func (a *applier) print(v *invocation, report entities.Report) error {
	if v.json {
		return printJSON(report)
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", printable(warning))
	}
	printChanges(os.Stdout, report.Changes)
	switch {
	case len(report.Changes) == 0:
		return v.done(nil, "The cluster already matches the file.")
	case a.dryRun:
		return v.done(nil, "Would make %s.", counted(len(report.Changes), "change"))
	default:
		return v.done(nil, "Made %s.", counted(len(report.Changes), "change"))
	}
}
