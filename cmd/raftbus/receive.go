package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

func newReceiveCommand() *cobra.Command {
	var (
		ask     api.Receive
		session string
		wait    = span(message.Second)
	)
	command := &cobra.Command{
		Use:   "receive ENTITY",
		Short: "Take messages and print them",
		Long:  "Take messages and print them. Each is completed only after it has been written.",
		Args:  oneEntity(0),
	}
	common := addClientFlags(command)
	printer := addMessageFlags(command, 1)
	flags := command.Flags()
	flags.Var(&wait, "wait", "end once no message has come for this long")
	flags.StringVar(&session, "session-id", "", "receive from the session with this `ID`")
	flags.BoolVar(&ask.NextSession, "next-session", false, "receive from whichever sessions have messages")
	command.MarkFlagsMutuallyExclusive("session-id", "next-session")
	command.ValidArgsFunction = common.completeEntity(model.Queue, model.Subscription)
	command.RunE = common.run(func(v *invocation) (err error) {
		defer func() { err = printer.finish(v, err) }()
		if v.given("session-id") {
			ask.Session = &session
		}
		for last, fitting := time.Now(), printer.wanted(); printer.wanted() > 0; {
			ask.Most, ask.WaitMilliseconds = min(printer.wanted(), fitting), (wait.std() - time.Since(last)).Milliseconds()
			switch got, err := receiveBatch(v, ask, printer); {
			case err != nil:
				return err
			case got > 0:
				// An answer holds few large messages, and the others would be locked only to be given back.
				last, fitting = time.Now(), 2*got
			case ask.WaitMilliseconds <= api.MaxWait.Milliseconds():
				return nil
			}
		}
		return nil
	})
	return command
}

// receiveBatch completes the messages that it could print, and gives the others back.
func receiveBatch(v *invocation, ask api.Receive, printer *messagePrinter) (int, error) {
	path := model.ParsePath(v.args[0])
	// An interrupt ends the wait, and not a batch that has arrived.
	batch, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), transferTimeout)
	defer cancel()
	waiting := context.AfterFunc(v.ctx, cancel)
	response, err := v.client.Open(batch, http.MethodPost, client.Endpoint("receive", path), ask)
	if waiting(); err != nil {
		return 0, err
	}
	// The open response holds the session.
	defer response.Body.Close()
	var received api.Received
	if err := json.NewDecoder(response.Body).Decode(&received); err != nil {
		return 0, fmt.Errorf("reading the answer of %s: %w", v.client.Node, err)
	}
	settle := func(tokens [][]byte, release bool) error {
		if len(tokens) == 0 {
			return nil
		}
		return v.client.Call(batch, http.MethodPost, client.Endpoint("settle", path), api.Settle{LockTokens: tokens, Release: release}, nil)
	}
	written := 0
	for err == nil && written < len(received.Messages) {
		if err = printer.print(v, &received.Messages[written]); err == nil {
			written++
		}
	}
	if failure := settle(received.LockTokens[:written], false); failure != nil {
		err = errors.Join(err, fmt.Errorf("the last %s printed may be delivered again: %w", counted(written, "message"), failure))
	}
	return written, errors.Join(err, settle(received.LockTokens[written:], true))
}
