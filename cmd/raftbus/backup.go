package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"raftbus/cluster"
	"raftbus/cluster/offline"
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
	m.progress.show(m.done, m.total, fmt.Sprintf("%.1f of %.1f MB", float64(m.done)/1e6, float64(m.total)/1e6))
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
}

func newBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of the running cluster",
		Long: "Save the cluster as it is at one moment: entities, messages, session state, keys and its CA.\n" +
			"Traffic goes on meanwhile. FILE appears only once it is whole and checked.\n" +
			"It is not encrypted, so guard it as you do the keys. This needs the Manage right.",
		Args: cobra.ExactArgs(1),
	}
	consent := addConsent(command)
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		file := v.args[0]
		if existing, err := os.Lstat(file); file == "" || file == "-" || err == nil && !existing.Mode().IsRegular() {
			return wrongCallf("%q is not a regular file: name the file to write", file)
		} else if err == nil {
			if err := consent.ask(v.ctx, "Replace the file %s?", file); err != nil {
				return err
			}
		}
		saved, err := saveBackup(v, file)
		if err != nil {
			return fmt.Errorf("%s was not written: %w", file, err)
		}
		return v.done(saved, "Saved cluster %s as of %s to %s (%.1f MB).", saved.ClusterID, showTime(saved.Time), file, float64(saved.Bytes)/1e6)
	})
	return command
}

func saveBackup(v *invocation, file string) (saved savedBackup, err error) {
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
	response, err := v.client.Open(ctx, http.MethodPost, "backup", nil)
	if err != nil {
		return saved, err
	}
	defer response.Body.Close()
	download := &meter{ctx: ctx, source: response.Body, total: response.ContentLength, progress: newProgress(), stalled: stalled}
	defer download.progress.clear()
	if saved.BackupInfo, err = snapshots.CheckBackup(io.TeeReader(download, unfinished)); err != nil {
		return saved, err
	}
	if err := errors.Join(unfinished.Sync(), unfinished.Close()); err != nil {
		return saved, err
	}
	if err := os.Rename(unfinished.Name(), file); err != nil {
		return saved, err
	}
	saved.File, saved.Bytes = file, download.done
	return saved, durable.SyncFolder(filepath.Dir(file))
}

func newRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE [--data DIR]",
		Short: "Make a new cluster's first node from a backup",
		Long: "Fill a new or empty data folder from a backup. Started with `serve`, it is a new cluster of one\n" +
			"node, which empty nodes can join. Restore into one folder only.\n\n" +
			"Expiry, schedules and auto-delete are held there until `raftbus resume`.",
		Args: cobra.ExactArgs(1),
	}
	dataDir := addDataFlag(command, "the new data folder `DIR`")
	logStore := command.Flags().String("log-store", "", "Raft log of the folder: wal or bolt (default wal, or bolt on Windows)")
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := checkRestoreTarget(*dataDir); err != nil {
			return err
		}
		input, err := openInput(args[0])
		if err != nil {
			return err
		}
		defer input.Close()
		info, err := input.Stat()
		if err != nil {
			return err
		}
		source := &meter{ctx: command.Context(), source: input, total: info.Size(), progress: newProgress()}
		handOver := keepOwner(*dataDir)
		restored, err := offline.Restore(bufio.NewReaderSize(source, 1<<20), *dataDir, *logStore)
		if source.progress.clear(); errors.Is(err, cluster.ErrConfig) {
			return wrongCall{err}
		} else if err != nil {
			return fmt.Errorf("%s was not restored: %w", args[0], err)
		}
		if err := handOver(); err != nil {
			return err
		}
		return (&invocation{json: *asJSON}).done(restored,
			"Restored %s as of %s, as the new cluster %s. Start it with `raftbus serve --data %s`. Expiry, schedules and auto-delete are held until `raftbus resume`.",
			counted(restored.Messages, "message"), showTime(restored.Backup.Time), restored.ClusterID, *dataDir)
	}
	return command
}

func newResumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "resume",
		Short: "Let expiry, schedules and auto-delete run again after a restore",
		Args:  cobra.NoArgs,
	}
	consent := addConsent(command)
	command.RunE = addClientFlags(command).run(func(v *invocation) error {
		err := consent.ask(v.ctx, "Resume the cluster at %s? Messages past their time to live expire at once, and overdue schedules are delivered.", v.client.Node)
		var answer api.Resumed
		if err == nil {
			err = v.operate("resume", "", &answer)
		}
		if err != nil {
			return err
		} else if !answer.WasHeld {
			return v.done(answer, "Nothing was held.")
		}
		return v.done(answer, "Resumed expiry, schedules and auto-delete.")
	})
	return command
}
