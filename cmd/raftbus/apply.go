package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"raftbus/broker/entities"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm"
)

func newApplyCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make queues, topics and rules match an entities file",
		Long: "Make queues, topics and rules match an entities file, the emulator's Config.json, and show\n" +
			"the differences. It never deletes a queue, a topic or a subscription.",
		Args: cobra.ExactArgs(1),
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show the differences")
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		content, err := entities.ReadFile(v.args[0])
		if err != nil {
			return err
		}
		var report entities.Report
		if err := v.callWithin(transferTimeout, http.MethodPost, client.Endpoint("apply", fsm.Path{}, "dryRun", dryRun), content, &report); err != nil {
			return fmt.Errorf("%s: %w", v.args[0], err)
		}
		if v.json {
			return printJSON(report)
		}
		for _, warning := range report.Warnings {
			fmt.Fprintln(os.Stderr, "warning:", printable(warning))
		}
		for _, change := range report.Changes {
			fmt.Println(printable(change.String()))
		}
		switch {
		case len(report.Changes) == 0:
			return v.done(nil, "The cluster already matches the file.")
		case dryRun:
			return v.done(nil, "Would make %s.", counted(len(report.Changes), "change"))
		default:
			return v.done(nil, "Made %s.", counted(len(report.Changes), "change"))
		}
	})
	return command
}
