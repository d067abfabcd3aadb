package main

import (
	"cmp"
	"net/http"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

func newDeadLettersCommand() *cobra.Command {
	command := &cobra.Command{Use: "dead-letters ENTITY", Short: "Count an entity's dead letters by reason", Args: oneEntity(0)}
	common := addClientFlags(command)
	command.ValidArgsFunction = common.completeEntity()
	command.RunE = common.run(func(v *invocation) error {
		all := api.Reasons{Reasons: []api.Reason{}}
		for !all.Done {
			var step api.Reasons
			if err := v.call(http.MethodGet, client.Endpoint("reasons", model.ParsePath(v.args[0]), "from", all.Next), nil, &step); err != nil {
				return err
			}
			all.Next, all.Done, all.Others = step.Next, step.Done, all.Others+step.Others
			for _, group := range step.Reasons {
				all.Add(group)
			}
		}
		all.Sort()
		const shownCharacters = 100
		rows := [][]string{{"COUNT", "REASON", "FIRST", "ENQUEUED", "DESCRIPTION"}}
		for _, group := range all.Reasons {
			description := []rune(cmp.Or(group.Description, "-"))
			rows = append(rows, cells(group.Count, cmp.Or(group.Reason, "-"), group.SequenceNumber, showTime(group.EnqueuedTime),
				string(description[:min(len(description), shownCharacters)])))
		}
		if all.Others > 0 {
			rows = append(rows, cells(all.Others, "(other reasons)", "-", "-", "-"))
		}
		return v.show(all, rows)
	})
	return command
}

func newSessionsCommand() *cobra.Command {
	command := &cobra.Command{Use: "sessions ENTITY", Short: "List an entity's sessions, with their depth and holder", Args: oneEntity(0)}
	common := addClientFlags(command)
	command.ValidArgsFunction = common.completeEntity(model.Queue, model.Subscription)
	command.RunE = common.run(func(v *invocation) error {
		sessions, err := allPagesAfter(v, client.Endpoint("sessions", model.ParsePath(v.args[0])),
			func(page *api.SessionPage) []api.Session { return page.Sessions }, func(session *api.Session) string { return session.ID })
		if err != nil {
			return err
		}
		rows := [][]string{{"SESSION", "MESSAGES", "STATE BYTES", "HELD ON", "UNTIL"}}
		for _, session := range sessions {
			rows = append(rows, cells(session.ID, session.Messages, session.StateBytes, cmp.Or(session.HolderNode, "-"), showTime(session.LockedUntil)))
		}
		return v.show(sessions, rows)
	})
	return command
}
