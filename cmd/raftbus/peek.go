package main

import (
	"math"
	"net/http"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

func newPeekCommand() *cobra.Command {
	var (
		from    int64
		session string
	)
	command := &cobra.Command{Use: "peek ENTITY", Short: "Show messages without locking them", Args: oneEntity(0)}
	common := addClientFlags(command)
	printer := addMessageFlags(command, 10)
	command.Flags().Int64Var(&from, "from", 0, "start at this sequence `NUMBER`")
	command.Flags().StringVar(&session, "session-id", "", "only the messages of the session with this `ID`")
	command.ValidArgsFunction = common.completeEntity()
	command.RunE = common.run(func(v *invocation) (err error) {
		defer func() { err = printer.finish(v, err) }()
		const shownBytes = 4 << 10
		bodyBytes := shownBytes
		if v.json || printer.lines {
			bodyBytes = math.MaxInt32
		}
		for printer.wanted() > 0 {
			parameters := []any{"from", from, "top", printer.wanted(), "bodyBytes", bodyBytes}
			if v.given("session-id") {
				parameters = append(parameters, "session", session)
			}
			var page api.Messages
			err := v.callWithin(transferTimeout, http.MethodGet, client.Endpoint("messages", model.ParsePath(v.args[0]), parameters...), nil, &page)
			if err != nil || len(page.Messages) == 0 {
				return err
			}
			for i := range page.Messages {
				if err := printer.print(v, &page.Messages[i]); err != nil {
					return err
				}
				from = page.Messages[i].SequenceNumber + 1
			}
		}
		return nil
	})
	return command
}
