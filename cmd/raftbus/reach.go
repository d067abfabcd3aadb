package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// reachFlag is the --namespace of a command that otherwise acts on all that it can reach.
type reachFlag struct{ name string }

// addReachFlag hides the flag of that name which addClientFlags gives. The request then goes
// through the namespace of the connection string, and so also works while the named one is down.
func addReachFlag(command *cobra.Command, usage string) *reachFlag {
	var f reachFlag
	command.Flags().Var((*namespaceName)(&f.name), "namespace", usage)
	return &f
}

// parameters are none without the flag, since a node of the first release refuses one that it does not know.
func (f *reachFlag) parameters() []any {
	if f.name == "" {
		return nil
	}
	return []any{"namespace", f.name}
}

// ofNamespace ends a phrase. Like inNamespace, it takes "" for default, which goes unnamed.
func ofNamespace(name string) string {
	if name == "" {
		return ""
	}
	return " of the namespace " + name
}

func inNamespace(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("namespace %s: %w", name, err)
}
