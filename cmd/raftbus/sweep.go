package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/cmd/raftbus/sleep"
	"raftbus/fsm"
	"raftbus/fsm/filter"
	"raftbus/transport/api"
)

// sweeper runs a purge or a redrive, step by step.
type sweeper struct {
	ask             api.Sweep
	reason, session string
	sequence        int64
	rate            int
	// past is the verb of the report, such as "Purged".
	past string
	// yes is nil for a command that does not ask.
	yes *consent
}

// sweepReport is the outcome of a whole purge or redrive.
type sweepReport struct {
	Entity   string `json:"entity"`
	DryRun   bool   `json:"dryRun"`
	Examined int64  `json:"examined"`
	Messages int64  `json:"messages"`
	Skipped  int64  `json:"skipped"`
	// AtLeast says that a step's answer was lost, so that its messages may be missing from the counts.
	AtLeast bool `json:"atLeast,omitempty"`
}

func (s *sweeper) command(short, long string) *cobra.Command {
	command := &cobra.Command{Use: s.ask.Action + " ENTITY", Short: short, Long: short + ".\n\n" + long, Args: oneEntity(0)}
	common, flags := addClientFlags(command), command.Flags()
	flags.StringVar(&s.ask.Where, "where", "", "only the messages for which this `SQL` filter is true")
	flags.StringVar(&s.reason, "reason", "", "only the dead letters with this `REASON`")
	flags.StringVar(&s.session, "session-id", "", "only the messages of the session with this `ID`")
	flags.Int64Var(&s.sequence, "sequence", 0, "only the message with this sequence `NUMBER`")
	flags.IntVar(&s.rate, "rate", 0, "at most `N` messages a second (default no limit)")
	flags.BoolVar(&s.ask.DryRun, "dry-run", false, "only count the messages")
	command.ValidArgsFunction, command.RunE = common.completeEntity(), common.run(s.run)
	return command
}

func newRedriveCommand() *cobra.Command {
	s := &sweeper{ask: api.Sweep{Action: "redrive"}, past: "Redrove"}
	return s.command("Move dead letters back to their own queue or subscription",
		"It covers the dead letters that exist when it starts, so it ends even if they fail again.\n"+
			"If its node fails, it carries on at another. `raftbus dead-letters` lists the reasons.")
}

func newPurgeCommand() *cobra.Command {
	s := &sweeper{ask: api.Sweep{Action: "purge"}, past: "Purged"}
	command := s.command("Delete an entity's messages: all, some or one",
		"It covers the messages that exist when it starts, deferred and scheduled ones too, and leaves\n"+
			"those that are locked. For dead letters, name ENTITY/$deadletterqueue.")
	s.yes = addConsent(command)
	return command
}

// readFlags refuses an empty or zero selector, since an unset variable in a script must not select everything.
func (s *sweeper) readFlags(v *invocation) error {
	if v.given("where") {
		if _, err := filter.Compile(filter.Rule{Kind: filter.SQL, Expression: s.ask.Where}); err != nil {
			return wrongCallf("--where: %w", err)
		}
	}
	if v.given("sequence") && s.sequence < 1 || v.given("rate") && s.rate < 1 {
		return wrongCallf("--sequence and --rate must be at least 1")
	}
	if v.given("reason") && s.reason == "" && s.yes != nil {
		return wrongCallf("--reason is empty: for messages without one, give --where 'DeadLetterReason IS NULL'")
	}
	if v.given("reason") {
		s.ask.Reason = &s.reason
	}
	if v.given("session-id") {
		s.ask.Session = &s.session
	}
	s.ask.From, s.ask.Through = s.sequence, s.sequence
	return nil
}

func (s *sweeper) run(v *invocation) error {
	if err := s.readFlags(v); err != nil {
		return err
	}
	path := fsm.ParsePath(v.args[0])
	entity, err := v.entity(path)
	if err != nil {
		return err
	}
	if s.yes == nil {
		path.Sub = max(path.Sub, fsm.DeadLetterQueue)
	}
	held := [...]int64{entity.Counts.Active + entity.Counts.Scheduled, entity.Counts.DeadLettered, entity.Counts.TransferDeadLettered}[path.Sub]
	if entity.Kind == api.KindName(fsm.Topic) && path.Sub == fsm.Main && held == 0 {
		return fmt.Errorf("the topic %s holds no messages itself: name one of its subscriptions", path)
	}
	nodes, err := v.client.NewFailover(v.ctx, path)
	if err != nil {
		return err
	}
	// Fixing the end before anything changes keeps a repeated first step from reaching further.
	if s.ask.Through == 0 {
		probe, step := api.Sweep{Action: s.ask.Action, DryRun: true, Most: 1}, api.SweepStep{}
		if err := nodes.Call(v.ctx, http.MethodPost, client.Endpoint("sweep", path), probe, &step); err != nil {
			return err
		}
		s.ask.Through, nodes.Repeated = step.Through, false
	}
	if err := s.confirm(v, nodes, path, held); err != nil {
		return err
	}
	report, err := s.steps(v, nodes, path, s.ask, held)
	if err != nil {
		return fmt.Errorf("stopped after %s; the same command does the rest: %w", counted(report.Messages, "message"), err)
	}
	if s.sequence > 0 && report.Messages == 0 {
		return fmt.Errorf("message %d of %s is not there, is locked or does not match", s.sequence, path)
	}
	return v.done(report, "%s", s.sentence(report))
}

func (s *sweeper) confirm(v *invocation, nodes *client.Failover, path fsm.Path, held int64) error {
	if s.yes == nil || s.yes.given || s.ask.DryRun {
		return nil
	}
	if s.sequence > 0 {
		return s.yes.ask(v.ctx, "Delete message %d of %s on %s?", s.sequence, path, v.client.Node)
	}
	trial := s.ask
	trial.DryRun = true
	found, err := s.steps(v, nodes, path, trial, held)
	if nodes.Repeated = false; err != nil {
		return err
	}
	return s.yes.ask(v.ctx, "Delete %d of the %s in %s on %s?", found.Messages, counted(held, "message"), path, v.client.Node)
}

func (s *sweeper) steps(v *invocation, nodes *client.Failover, path fsm.Path, ask api.Sweep, held int64) (sweepReport, error) {
	const stepsPerSecond = 5
	report, display := sweepReport{Entity: path.String(), DryRun: ask.DryRun}, newProgress()
	defer display.clear()
	paced := s.rate > 0 && !ask.DryRun
	if paced {
		ask.Most = max(s.rate/stepsPerSecond, 1)
	}
	// An entity that never held a message has no last one to end at.
	for done := ask.Through == 0; !done; {
		var step api.SweepStep
		began := time.Now()
		if err := nodes.Call(v.ctx, http.MethodPost, client.Endpoint("sweep", path), ask, &step); err != nil {
			return report, err
		}
		report.Examined += int64(step.Examined)
		report.Messages += int64(step.Selected)
		report.Skipped += int64(step.Skipped)
		report.AtLeast = nodes.Repeated && !ask.DryRun
		ask.From, done = step.Next, step.Done || step.Next > ask.Through
		display.show(report.Examined, held, fmt.Sprintf("%d of %d examined, %d selected", report.Examined, held, report.Messages))
		if paced && !done {
			// Each step pays for itself, so an outage is not followed by a burst.
			sleep.For(v.ctx, time.Duration(step.Selected)*time.Second/time.Duration(s.rate)-time.Since(began))
		}
	}
	return report, nil
}

func (s *sweeper) sentence(report sweepReport) string {
	verb := s.past
	if report.DryRun {
		verb = "Would " + s.ask.Action
	}
	if report.AtLeast {
		verb += " at least"
	}
	text := fmt.Sprintf("%s %s from %s.", verb, counted(report.Messages, "message"), report.Entity)
	if report.Skipped > 0 {
		text += fmt.Sprintf(" Left %d that matched but are locked or have nowhere to go.", report.Skipped)
	}
	return text
}
