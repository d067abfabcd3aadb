package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

func newPeekCommand() *cobra.Command {
	var from int64
	command := &cobra.Command{
		Use: "peek ENTITY", Short: "Show or search messages without locking them", Args: oneEntity(0),
		Example: "  raftbus peek orders --where \"region = 'eu'\" --state deferred\n" +
			"  raftbus peek 'orders/$deadletterqueue' --contains 1234 --since 2h --all",
	}
	common := addClientFlags(command)
	printer, narrowing := addMessageFlags(command, 10), addSearchFlags(command)
	command.Flags().Int64Var(&from, "from", 0, "start at this sequence `NUMBER`")
	command.ValidArgsFunction = common.completeEntity()
	command.RunE = common.run(func(v *invocation) error {
		path := model.ParsePath(v.args[0])
		switch parameters, err := narrowing.parameters(v); {
		case err != nil:
			return err
		case len(parameters) > 0:
			return printer.finish(v, printSearch(v, printer, "search", path, append(parameters, "from", from)))
		default:
			return printer.finish(v, printPeek(v, printer, path, from))
		}
	})
	return command
}

func printPeek(v *invocation, printer *messagePrinter, path model.Path, from int64) error {
	for printer.wanted() > 0 {
		var page api.Messages
		endpoint := client.Endpoint("messages", path, "from", from, "top", printer.wanted(), "bodyBytes", printer.bodyBytes(v))
		if err := v.callWithin(transferTimeout, http.MethodGet, endpoint, nil, &page); err != nil || len(page.Messages) == 0 {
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
}
