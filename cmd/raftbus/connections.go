package main

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/transport/api"
)

func newConnectionsCommand() *cobra.Command {
	command := &cobra.Command{Use: "connections", Short: "List the AMQP clients of every node, with their keys, links and locks", Args: cobra.NoArgs}
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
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
		rows := [][]string{{"NODE", "CLIENT", "KEY", "SINCE", "LINK", "ENTITY", "SESSION", "LOCKS"}}
		for _, c := range all.Connections {
			row := func(link, path, session string, locks any) []string {
				return cells(c.Node, c.Address, cmp.Or(c.Keys, "-"), showTime(c.Since), link, path, cmp.Or(session, "-"), locks)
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
