package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
)

// callTimeout bounds a request that should be answered at once.
const callTimeout = 30 * time.Second

// clientFlags are the flags of every client command.
type clientFlags struct {
	node string
	json bool
}

// addClientFlags gives --node and --json to a command and to those below it.
func addClientFlags(command *cobra.Command) *clientFlags {
	var f clientFlags
	command.PersistentFlags().StringVar(&f.node, "node", "", "ask the node at this `HOST:PORT` instead of the connection string's endpoint")
	command.PersistentFlags().BoolVar(&f.json, "json", false, "print JSON")
	return &f
}

// connect returns a client for the cluster that the environment names.
func (f *clientFlags) connect() (*client.Client, error) {
	connectionString, err := secret("RAFTBUS_CONNECTION_STRING")
	if err != nil {
		return nil, err
	}
	c, err := client.New(client.Config{ConnectionString: connectionString, CAFile: os.Getenv("RAFTBUS_CA_FILE"), Node: f.node})
	if err != nil {
		return nil, wrongCall{err}
	}
	return c, nil
}

// quickCall returns a RunE that connects and gives work callTimeout to finish.
func (f *clientFlags) quickCall(work func(context.Context, *client.Client) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		c, err := f.connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), callTimeout)
		defer cancel()
		return work(ctx, c)
	}
}
