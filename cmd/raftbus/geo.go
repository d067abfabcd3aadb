package main

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cluster/geo"
	"raftbus/transport/api"
)

// promotionTimeout outlasts the node's own wait, so that its explanation arrives.
const promotionTimeout = 2 * time.Minute

func newGeoCommand() *cobra.Command {
	command := &cobra.Command{Use: "geo", Short: "Watch, promote and fence regions"}
	flags := addClientFlags(command)
	status := &cobra.Command{Use: "status", Short: "Show each region's role, health and lag", Args: cobra.NoArgs}
	status.RunE = flags.run(func(v *invocation) error {
		status, err := v.geoStatus()
		if err != nil {
			return err
		}
		if v.json {
			return printJSON(status)
		}
		return printGeoStatus(status)
	})
	command.AddCommand(status, newGeoSetCommand(flags), newGeoPromoteCommand(flags), newGeoFenceCommand(flags))
	return command
}

func (v *invocation) geoStatus() (status api.GeoStatus, err error) {
	err = v.call(http.MethodGet, "geo", nil, &status)
	return status, err
}

func showRegion(name string) string { return cmp.Or(name, "(unnamed)") }

func showSeconds(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
}

func printGeoStatus(status api.GeoStatus) error {
	leader := "none in reach"
	if status.Leader != "" {
		leader = status.Leader + " in " + showRegion(status.Primary)
	}
	summary := [][]string{
		{"Leader", leader}, {"Maximum lag", status.MaxLag}, cells("Generation", status.Generation),
		{"As seen by", status.Node + " in " + showRegion(status.Region)},
	}
	if status.Promoting != "" {
		summary = append(summary, []string{"Promoting", status.Promoting})
	}
	if status.Fenced != "" {
		summary = append(summary, []string{"Problem", status.Fenced})
	}
	if err := printTable(summary); err != nil {
		return err
	}
	fmt.Println()
	rows := [][]string{{"REGION", "ROLE", "NODES", "REACHABLE", "HEALTHY", "FENCED", "LAG ENTRIES", "LAG", "MEASURED"}}
	for _, region := range status.Regions {
		lag := cells("-", "-", "-")
		if region.Lag != nil {
			lag = cells(region.Lag.Entries, showSeconds(region.Lag.Seconds), fmt.Sprintf("%.0fs ago", region.Lag.MeasuredSecondsAgo))
		} else if region.Role == geo.RoleSecondary {
			lag = cells("unknown", "unknown", "-")
		}
		rows = append(rows, append(cells(showRegion(region.Name), region.Role, region.Nodes, region.Reachable, region.Healthy, region.Fenced), lag...))
	}
	return printTable(rows)
}

func newGeoSetCommand(flags *clientFlags) *cobra.Command {
	var body api.MaxLag
	command := &cobra.Command{
		Use:   "set --max-lag none|DURATION|0",
		Short: "Set how far the secondary region may fall behind",
		Long: "Set how far the secondary region may fall behind.\n\n" +
			"  none      never hold the primary back (the default)\n" +
			"  DURATION  refuse sends as busy while the secondary is that far behind\n" +
			"  0         acknowledge and deliver only what a majority of the secondary has stored",
		Args: cobra.NoArgs,
	}
	command.Flags().StringVar(&body.MaxLag, "max-lag", "", "none, 0, or a `DURATION` of 1s or more")
	command.RunE = flags.run(func(v *invocation) error {
		if !v.given("max-lag") {
			return wrongCallf("give --max-lag none, 0, or a duration such as 30s")
		}
		if _, err := api.ParseMaxLag(body.MaxLag); err != nil {
			return wrongCall{err}
		}
		if err := v.call(http.MethodPut, "geo/max-lag", body, nil); err != nil {
			return err
		}
		return v.done(body, "The maximum lag is now %s.", body.MaxLag)
	})
	return command
}

func newGeoPromoteCommand(flags *clientFlags) *cobra.Command {
	var body api.Promotion
	command := &cobra.Command{
		Use:   "promote REGION",
		Short: "Make a secondary region the primary",
		Long: "Make a secondary region the primary. This loses nothing, and promoting the old primary reverses it.\n\n" +
			"With --force it works while the primary is gone, and loses what the region has not received.\n" +
			"Send that to a node of the region, with --node.",
		Args: cobra.ExactArgs(1),
	}
	command.Flags().BoolVar(&body.Force, "force", false, "do not wait for the primary")
	consent := addConsent(command)
	command.RunE = flags.run(func(v *invocation) error {
		if body.Region = v.args[0]; body.Force {
			if err := confirmForce(v, consent, body.Region); err != nil {
				return err
			}
		}
		started := time.Now()
		if err := v.callWithin(promotionTimeout, http.MethodPost, "geo/promote", body, nil); err != nil {
			return err
		}
		took := time.Since(started).Round(time.Millisecond)
		answer := struct {
			Primary string  `json:"primary"`
			Seconds float64 `json:"seconds"`
		}{body.Region, took.Seconds()}
		if body.Force && !v.json {
			defer fmt.Println("The maximum lag is now none. If clients can still reach the old primary, stop it with `raftbus geo fence --node ADDRESS`.")
		}
		return v.done(answer, "%s is the primary (after %s).", body.Region, took)
	})
	return command
}

// confirmForce says what is at stake even with --yes, for the record.
func confirmForce(v *invocation, consent *consent, name string) error {
	status, err := v.geoStatus()
	if err != nil {
		return err
	}
	if status.Region != name {
		return fmt.Errorf("%s answered from region %s: send a forced promotion to a node of %s, with --node", status.Node, showRegion(status.Region), name)
	}
	if status.Primary == name {
		return consent.ask(v.ctx, "%s leads already. Finish its promotion, if that is still under way?", name)
	}
	lines := []string{"The last known lag is unknown: no node of " + name + " has heard it since it started."}
	for _, region := range status.Regions {
		if lag := region.Lag; region.Name == name && lag != nil {
			lines[0] = fmt.Sprintf("The last known lag of %s is %d entries (%s), measured %s ago.", name, lag.Entries, showSeconds(lag.Seconds), showSeconds(lag.MeasuredSecondsAgo))
		}
	}
	if status.Leader != "" {
		lines = append(lines, "The primary still answers. Without --force, the promotion loses nothing.")
	}
	if !status.NewestEntry.IsZero() {
		lines = append(lines, "The region has everything up to "+showTime(status.NewestEntry)+". Later sends may be lost, and messages completed later may come again.")
	}
	fmt.Fprintln(os.Stderr, printableLines(strings.Join(lines, "\n")))
	return consent.ask(v.ctx, "Promote %s by force, and void every lock?", name)
}

func newGeoFenceCommand(flags *clientFlags) *cobra.Command {
	var lift bool
	command := &cobra.Command{
		Use:   "fence",
		Short: "Stop an old primary that cannot reach the promoted region",
		Long: "Stop an old primary that cannot reach the promoted region. Send this to one of its nodes, with --node.\n" +
			"They serve no clients from then on, also after a restart, and rejoin as the secondary once the regions meet.",
		Args: cobra.NoArgs,
	}
	command.Flags().BoolVar(&lift, "lift", false, "undo a fence, if no other region was promoted")
	consent := addConsent(command)
	command.RunE = flags.run(func(v *invocation) error {
		status, err := v.geoStatus()
		if err != nil {
			return err
		}
		question, outcome := "Fence region %s in generation %d, through %s? It will serve no clients.", "Fenced %s."
		if lift {
			question, outcome = "Lift the fence of region %s in generation %d, through %s? If another region was promoted, both will serve.", "Not fenced now: %s."
		}
		if err := consent.ask(v.ctx, question, showRegion(status.Region), status.Generation, status.Node); err != nil {
			return err
		}
		var result api.FenceResult
		if err := v.call(http.MethodPost, "geo/fence", api.Fence{Region: status.Region, Generation: status.Generation, Lift: lift}, &result); err != nil {
			return err
		}
		for _, missed := range result.Missed {
			fmt.Fprintln(os.Stderr, "warning: missed", printable(missed))
		}
		return v.done(result, outcome, strings.Join(result.Done, ", "))
	})
	return command
}
