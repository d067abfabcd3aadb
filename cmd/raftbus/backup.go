package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cluster/directory"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/snapshots"
	"raftbus/snapshots/durable"
	"raftbus/transport/api"
)

// meter shows how much of a backup has been read, and ends the reading with its context.
type meter struct {
	ctx         context.Context
	source      io.Reader
	done, total int64
	progress    *progress
	// stalled, if set, is put off by each read.
	stalled *time.Timer
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.source.Read(buffer)
	m.done += int64(n)
	text := fmt.Sprintf("%.1f MB", float64(m.done)/1e6)
	if m.total > 0 {
		text = fmt.Sprintf("%.1f of %.1f MB", float64(m.done)/1e6, float64(m.total)/1e6)
	}
	m.progress.show(m.done, m.total, text)
	if m.stalled != nil {
		m.stalled.Reset(callTimeout)
	}
	if m.ctx.Err() != nil {
		err = context.Cause(m.ctx)
	}
	return n, err
}

// savedBackup is what `backup --json` prints.
type savedBackup struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	snapshots.BackupInfo
	// Namespaces are those that follow the first.
	Namespaces []snapshots.BackupInfo `json:"namespaces,omitempty"`
}

func newBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE [--namespace NAME]",
		Short: "Save a consistent copy of the running cluster",
		Long: "Save a namespace as it is at one moment: entities, messages, session state and keys.\n" +
			"With the connection string of default this saves every namespace, and the cluster's CA.\n" +
			"Traffic goes on meanwhile. FILE appears only once it is whole and checked.\n" +
			"It is not encrypted, so guard it as you do the keys. This needs the Manage right.",
		Args: cobra.ExactArgs(1),
	}
	consent, namespace := addConsent(command), addReachFlag(command, "save only the namespace `NAME`")
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		file := v.args[0]
		if existing, err := os.Lstat(file); file == "" || file == "-" || err == nil && !existing.Mode().IsRegular() {
			return wrongCallf("%q is not a regular file: name the file to write", file)
		} else if err == nil {
			if err := consent.ask(v.ctx, "Replace the file %s?", file); err != nil {
				return err
			}
		}
		saved, err := saveBackup(v, file, namespace.parameters())
		if err != nil {
			return fmt.Errorf("%s was not written: %w", file, err)
		}
		subject := "cluster " + saved.ClusterID
		if saved.Namespace != "" {
			subject = "the namespace " + saved.Namespace
		} else if len(saved.Namespaces) > 0 {
			subject += " with its " + counted(1+len(saved.Namespaces), "namespace")
		}
		return v.done(saved, "Saved %s as of %s to %s (%.1f MB).", subject, showTime(saved.Time), file, float64(saved.Bytes)/1e6)
	})
	return command
}

func saveBackup(v *invocation, file string, parameters []any) (saved savedBackup, err error) {
	unfinished, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*.tmp")
	if err != nil {
		return saved, err
	}
	defer func() { _, _ = unfinished.Close(), os.Remove(unfinished.Name()) }()
	ctx, cancel := context.WithCancelCause(v.ctx)
	defer cancel(nil)
	// The first wait is for the node's snapshot.
	stalled := time.AfterFunc(transferTimeout, func() { cancel(fmt.Errorf("%s has stopped sending", v.client.Node)) })
	defer stalled.Stop()
	response, err := v.client.Open(ctx, http.MethodPost, client.Endpoint("backup", model.Path{}, parameters...), nil)
	if err != nil {
		return saved, err
	}
	defer response.Body.Close()
	download := &meter{ctx: ctx, source: response.Body, total: response.ContentLength, progress: newProgress(), stalled: stalled}
	defer download.progress.clear()
	parts, err := checkBackup(io.TeeReader(download, unfinished), func() { stalled.Reset(transferTimeout) })
	if err != nil {
		return saved, err
	}
	saved.BackupInfo, saved.Namespaces = parts[0], parts[1:]
	if err := errors.Join(unfinished.Sync(), unfinished.Close()); err != nil {
		return saved, err
	}
	if err := os.Rename(unfinished.Name(), file); err != nil {
		return saved, err
	}
	saved.File, saved.Bytes = file, download.done
	return saved, durable.SyncFolder(filepath.Dir(file))
}

// checkBackup reads a file to its end, and describes each of its namespaces. It calls between after each but the last.
func checkBackup(file io.Reader, between func()) (parts []snapshots.BackupInfo, err error) {
	reader, err := snapshots.ReadBackup(file)
	for err == nil {
		parts = append(parts, reader.Info)
		if err = reader.Check(); err != nil || !reader.More() {
			break
		}
		between()
		err = reader.Next()
	}
	return parts, err
}

func newResumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "resume",
		Short: "Let expiry, schedules and auto-delete run again after a restore",
		Args:  cobra.NoArgs,
	}
	consent, namespace := addConsent(command), addReachFlag(command, "resume only the namespace `NAME`")
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		subject := "all that this key manages"
		if namespace.name != "" {
			subject = "the namespace " + namespace.name
		}
		err := consent.ask(v.ctx, "Resume %s at %s? Messages past their time to live expire at once, and overdue schedules are delivered.", subject, v.client.Node)
		var answer api.Resumed
		if err == nil {
			err = v.operate("resume", "", &answer, namespace.parameters()...)
		}
		if err != nil {
			return err
		} else if !answer.WasHeld {
			return v.done(answer, "Nothing was held.")
		}
		if len(answer.Namespaces) == 0 || slices.Equal(answer.Namespaces, []string{directory.Default}) {
			return v.done(answer, "Resumed expiry, schedules and auto-delete.")
		}
		return v.done(answer, "Resumed expiry, schedules and auto-delete in %s.", strings.Join(answer.Namespaces, ", "))
	})
	return command
}
