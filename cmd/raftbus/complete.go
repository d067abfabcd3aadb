package main

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

// completionTimeout keeps the shell from hanging on a cluster that is down.
const completionTimeout = 3 * time.Second

type completer = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective)

// completing offers the names that find gets from the cluster, or none if that fails.
func (f *clientFlags) completing(find func(v *invocation, typed string) []string) completer {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		c, err := f.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		var offered []string
		for _, name := range find(&invocation{ctx: ctx, command: command, args: args, client: c}, typed) {
			// Names ignore case, and shells do not.
			if len(name) >= len(typed) && strings.EqualFold(name[:len(typed)], typed) {
				offered = append(offered, typed+printable(name[len(typed):]))
			}
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

// entityNames lists paths that contain typed. With no kinds it lists every kind.
func entityNames(v *invocation, typed string, kinds ...model.Kind) (names []string) {
	var page api.EntityPage
	parameters := []any{"search", typed, "top", api.MaxPage}
	if len(kinds) == 1 {
		parameters = append(parameters, "kind", api.KindName(kinds[0]))
	}
	_ = v.call(http.MethodGet, client.Endpoint("entities", model.Path{}, parameters...), nil, &page) // No cluster, no names.
	for _, entity := range page.Entities {
		if len(kinds) == 0 || slices.ContainsFunc(kinds, func(kind model.Kind) bool { return api.KindName(kind) == entity.Kind }) {
			names = append(names, entity.Path)
		}
	}
	return names
}

// completeEntity completes a first argument.
func (f *clientFlags) completeEntity(kinds ...model.Kind) completer {
	return f.completing(func(v *invocation, typed string) []string {
		if len(v.args) > 0 {
			return nil
		}
		return entityNames(v, typed, kinds...)
	})
}

func completeWords(words ...string) completer {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeFlag can fail only for a flag that does not exist, which is a fault in this program.
func completeFlag(command *cobra.Command, flag string, complete completer) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}
