package main

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

func newConnectionsCommand() *cobra.Command {
	command := &cobra.Command{Use: "connections", Short: "List the AMQP clients of every node, with their keys or principals, links and locks", Args: cobra.NoArgs}
	flags := addClientFlags(command)
	command.AddCommand(newCloseConnectionCommand(flags))
	command.RunE = flags.run(func(v *invocation) error {
		var all api.Connections
		if err := v.call(http.MethodGet, "connections", nil, &all); err != nil {
			return err
		}
		if len(all.Silent) > 0 {
			fmt.Fprintln(os.Stderr, "warning: no answer from", printable(strings.Join(all.Silent, ", ")))
		}
		if all.Omitted > 0 {
			fmt.Fprintln(os.Stderr, "warning:", all.Omitted, "more connections and links are not listed")
		}
		rows := [][]string{{"ID", "NODE", "CLIENT", "SIGNED IN AS", "SINCE", "LINK", "ENTITY", "SESSION", "LOCKS"}}
		for _, c := range all.Connections {
			row := func(link, path, session string, locks any) []string {
				return cells(cmp.Or(c.ID, "-"), c.Node, c.Address, cmp.Or(strings.Trim(c.Keys+","+c.Principals, ","), "-"), showTime(c.Since), link, path, cmp.Or(session, "-"), locks)
			}
			if len(c.Links) == 0 {
				rows = append(rows, row("-", "-", "", "-"))
			}
			for _, link := range c.Links {
				if link.Receiving {
					rows = append(rows, row("receiver", link.Path, link.SessionID, link.Locks))
				} else {
					rows = append(rows, row("sender", link.Path, "", "-"))
				}
			}
		}
		return v.show(all, rows)
	})
	return command
}

func newCloseConnectionCommand(flags *clientFlags) *cobra.Command {
	command := &cobra.Command{
		Use: "close ID", Short: "End a client's connection. It can connect again unless its key or role is revoked",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: flags.run(func(v *invocation) error {
			var closed api.ClosedConnection
			if err := v.call(http.MethodDelete, client.Endpoint("connection", model.Path{}, "id", v.args[0]), nil, &closed); err != nil {
				return err
			}
			return v.done(closed, "Closed the connection %s on %s.", closed.ID, closed.Node)
		}),
	}
	acceptConsent(command)
	return command
}
