package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"raftbus/broker"
	"raftbus/cluster/datadir"
	"raftbus/cluster/offline"
	"raftbus/transport/jsonl"
)

func newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export [--data DIR]",
		Short: "Write a stopped node's messages as JSON Lines",
		Long: "Write every message in a stopped node's data folder, or in a folder that a node set aside, to\n" +
			"standard output in the form that `send` reads. Each line names the entity that held the message.\n\n" +
			"The folder is not changed. Working files, up to its size, go to TMPDIR.\n" +
			"From a damaged folder it writes what can be read, and exits with 1.",
		Example: "  raftbus export --data DIR > saved.jsonl\n" +
			"  raftbus send orders --jsonl saved.jsonl --from orders",
		Args: cobra.NoArgs,
	}
	dataDir := addDataFlag(command, "the node's data folder `DIR`")
	command.RunE = func(command *cobra.Command, _ []string) error {
		node, err := offline.Read(command.Context(), *dataDir)
		if err != nil {
			return err
		}
		for _, folder := range datadir.At(*dataDir).SetAsideFolders() {
			fmt.Fprintln(os.Stderr, printable("This leaves out the data that the node set aside: export it with --data "+folder))
		}
		return errors.Join(export(command.Context(), node), node.Close())
	}
	return command
}

func export(ctx context.Context, node *offline.Stopped) error {
	output := bufio.NewWriter(os.Stdout)
	var written, unreadable int
	var firstFault error
	for path, envelope := range node.Machine.AllMessages() {
		delivery, err := broker.ReadStopped(node.ReadPart, &envelope)
		if err != nil {
			unreadable, firstFault = unreadable+1, cmp.Or(firstFault, fmt.Errorf("number %d of %s: %w", envelope.Sequence, path, err))
			continue
		}
		if err := errors.Join(ctx.Err(), jsonl.Write(output, new(jsonl.OfStored(path, &delivery.Message, &envelope)))); err != nil {
			return err
		}
		written++
	}
	if err := output.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Exported %s, as of %s.\n", counted(written, "message"), showTime(jsonl.Time(node.Machine.Now())))
	var problems []error
	if node.Damage != nil {
		problems = append(problems, fmt.Errorf("later messages may be missing: %w", node.Damage))
	}
	if unreadable > 0 {
		problems = append(problems, fmt.Errorf("%s could not be read, starting with %w", counted(unreadable, "message"), firstFault))
	}
	return errors.Join(problems...)
}
