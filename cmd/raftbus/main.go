// Command raftbus runs a node of a raftbus cluster, and is the client that operates one.
//
// Its exit status is 0 when it is done, 1 when it failed and 2 when it was called wrongly.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/fsm/model"
)

const (
	exitFailed    = 1
	exitWrongCall = 2
)

// Groups of commands in the help text.
const (
	groupRun      = "run"
	groupOperate  = "operate"
	groupEntities = "entities"
	groupMessages = "messages"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "raftbus",
		Short: "A replicated message broker that the Azure Service Bus SDKs connect to",
		Long: "raftbus is a replicated message broker that the Azure Service Bus SDKs connect to.\n\n" +
			"Start with `raftbus dev`. The client commands reach that cluster unless\n" +
			"RAFTBUS_CONNECTION_STRING (and RAFTBUS_CA_FILE) name another. In a node's own\n" +
			"environment, with RAFTBUS_DATA and RAFTBUS_KEY, they reach that node.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainDash)
	addGroup(root, groupRun, "Run nodes:",
		newDevCommand(),
		newServeCommand(),
		newEmulatorCommand(),
	)
	addGroup(root, groupOperate, "Operate a cluster:",
		newStatusCommand(),
		newHealthCommand(),
		newGeoCommand(),
		newConnectionsCommand(),
		newNamespaceCommand(),
		newNodeCommand(),
		newUpgradeCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newResumeCommand(),
		newBenchCommand(),
		newCACommand(),
	)
	addGroup(root, groupEntities, "Manage entities and keys:",
		newEntityCommand(model.Queue),
		newEntityCommand(model.Topic),
		newEntityCommand(model.Subscription),
		newRuleCommand(),
		newKeyCommand(),
		newIssuerCommand(),
		newRoleCommand(),
		newQuotaCommand(),
		newApplyCommand(),
		newEntitiesCommand(),
	)
	addGroup(root, groupMessages, "Work with messages:",
		newSendCommand(),
		newPeekCommand(),
		newFindCommand(),
		newReceiveCommand(),
		newSessionsCommand(),
		newDeadLettersCommand(),
		newRedriveCommand(),
		newResubmitCommand(),
		newPurgeCommand(),
		newMoveCommand(),
		newExportCommand(),
	)
	root.AddCommand(newVersionCommand())
	return root
}

// explainDash helps with a name that was taken for a flag. Only the commands that have arguments take names.
func explainDash(command *cobra.Command, err error) error {
	// pflag's errors have no types.
	unknown := strings.HasPrefix(err.Error(), "unknown ") || strings.HasPrefix(err.Error(), "bad flag syntax")
	if unknown && (command.GroupID == groupMessages || command.HasParent() && command.Parent().GroupID == groupEntities) {
		return fmt.Errorf("%w (if that is a name, put it after the flags and a --)", err)
	}
	return err
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, command := range commands {
		command.GroupID = id
		root.AddCommand(command)
	}
}

func main() {
	ctx := untilSignal()
	root := newRootCommand()
	var began bool
	prepare(root, &began)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "raftbus:", printableLines(err.Error()))
	if _, wrong := errors.AsType[wrongCall](err); wrong || !began {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		os.Exit(exitWrongCall)
	}
	os.Exit(exitFailed)
}

// wrongCall marks an error that a command finds in its own arguments, flags or environment.
type wrongCall struct{ error }

func (w wrongCall) Unwrap() error { return w.error }

func wrongCallf(format string, values ...any) error { return wrongCall{fmt.Errorf(format, values...)} }

// prepare makes every command note that it began, since any error before that is a wrong call.
// It also makes an unknown subcommand an error, which cobra does only at the root.
func prepare(parent *cobra.Command, began *bool) {
	for _, command := range parent.Commands() {
		prepare(command, began)
		if !command.Runnable() {
			command.Args = cobra.NoArgs
			command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
		}
		if run := command.RunE; run != nil {
			command.RunE = func(command *cobra.Command, args []string) error {
				*began = true
				return run(command, args)
			}
		}
	}
}
