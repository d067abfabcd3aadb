package operations

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

// fingerprint changes with any name, content or time of change under a folder.
func fingerprint(t *testing.T, folder string) (all string) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			all += path + "\n"
			return err
		}
		info, infoErr := entry.Info()
		content, err := os.ReadFile(path)
		if err = errors.Join(infoErr, err); err == nil {
			all += fmt.Sprintf("%s %v %x\n", path, info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return all
}

func awaitSnapshot(t *testing.T, node *harness.Node) {
	t.Helper()
	harness.Eventually(t, "a snapshot on "+node.Name, func() error {
		if strings.Contains(node.Metrics(), "raftbus_snapshot_seconds_count 0\n") {
			return errors.New("there is none")
		}
		return nil
	})
}

func TestRecoverFromOneSurvivor(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	survivor, lost, stale := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	before := awaitVoters(t, survivor, 3)
	awaitSnapshot(t, survivor)
	sendTo(t, survivor, "kept", text("locked"), text("waiting"))
	locked := harness.ReceiveOne(t, receiverOn(t, survivor, "kept"))
	recoverSurvivor := []string{"node", "recover", "--data", survivor.Dir, "--yes"}
	expect(t, harness.Run(t, nil, recoverSurvivor...), 1, "in use")
	survivor.Kill()
	expect(t, harness.Run(t, nil, recoverSurvivor...), 1, "needs no recovery")
	sendTo(t, stale, "kept", text("missed"))
	_, missedNumber := peek(t, stale, "kept")
	c.KillAll()

	// Alone after a restart, the survivor still says what is wrong.
	survivor.Start()
	survivor.WaitStatus("/health/live", http.StatusOK)
	expect(t, survivor.Run("status"), 0, "unreachable", "none", "raftbus node recover")
	survivor.Stop()

	expect(t, harness.Run(t, nil, recoverSurvivor[:4]...), 1, "holds 2 messages", "What may be lost", "n2", "not confirmed")
	expect(t, harness.Run(t, nil, recoverSurvivor...), 0, "What may be lost", "Recovered")
	expect(t, harness.Run(t, nil, recoverSurvivor...), 1, "needs no recovery")
	survivor.Restart()
	if after := awaitVoters(t, survivor, 1); after.ClusterID != before.ClusterID || after.Generation <= before.Generation || after.Held {
		t.Fatalf("before %+v, after %+v", before, after)
	}
	receiver := receiverOn(t, survivor, "kept")
	err := receiver.RenewMessageLock(harness.Context(t), locked, nil)
	if refusal, found := errors.AsType[*azservicebus.Error](err); !found || refusal.Code != azservicebus.CodeLockLost {
		t.Fatalf("renewing a lock from before the recovery gave %v", err)
	}
	if again := harness.ReceiveOne(t, receiver); string(again.Body) != "locked" {
		t.Fatalf("got %q", again.Body)
	}

	// An old node that comes back with a longer log changes nothing, and keeps what only it has.
	stale.Start()
	stale.Process().WaitOutput("generation")
	sendTo(t, survivor, "kept", text("new"))
	stale.Kill()
	expect(t, harness.Run(t, nil, "export", "--data", stale.Dir), 0, `"missed"`)

	for _, node := range []*harness.Node{lost, stale} {
		harness.Must(t, os.RemoveAll(node.Dir))
		node.Start()
	}
	awaitVoters(t, survivor, 3)
	survivor.Kill()
	if bodies, last := peek(t, lost, "kept"); bodies != "locked waiting new" || last <= missedNumber {
		t.Fatalf("the queue holds %q up to number %d", bodies, last)
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	source, file := c.Followers()[0], filepath.Join(t.TempDir(), "bus.backup")
	large := strings.Repeat("large.", 100_000)
	sendTo(t, c.Leader(), "kept", text("plain"), text(large))
	l := startLoad(t, c)

	// On a slow machine the deadlines can pass before the backup is taken. It is then taken again, with later ones.
	var due time.Time
	for span := 2 * time.Second; !time.Now().Before(due); span *= 2 {
		due = time.Now().Add(span)
		sendTo(t, source, "kept", &azservicebus.Message{Body: []byte("brief"), TimeToLive: &span})
		sendTo(t, source, "events", &azservicebus.Message{Body: []byte("scheduled"), ScheduledEnqueueTime: &due})
		expect(t, source.Run("backup", file, "--yes"), 0, "Saved")
	}
	expect(t, source.Run("backup", file), 1, "Replace", "not confirmed")
	sendTo(t, source, "kept", text("after"))
	_, lastNumber := peek(t, source, "kept")
	l.finish()
	original := awaitVoters(t, source, 3)
	expect(t, harness.Run(t, nil, "restore", file, "--data", source.Dir), 1, "in use")
	c.KillAll()
	untouched := fingerprint(t, source.Dir)
	expect(t, harness.Run(t, nil, "restore", file, "--data", source.Dir), 1, "in use")
	if fingerprint(t, source.Dir) != untouched {
		t.Fatal("a refused restore changed the folder")
	}

	restored := harness.New(t, harness.Options{Key: c.Key})
	first := restored.Nodes[0]
	whole, err := os.ReadFile(file)
	harness.Must(t, err)
	damaged := []string{"", string(whole[:40]), string(whole[:len(whole)-1]), string(whole) + "\n"}
	for _, at := range []int{3, 22, 300, len(whole) / 2, len(whole) - 1} {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x20
		damaged = append(damaged, string(flipped))
	}
	for _, content := range damaged {
		expect(t, harness.Run(t, nil, "restore", harness.WriteFile(t, "damaged", content), "--data", first.Dir), 1, "was not restored", " backup")
		if _, err := os.Stat(first.Dir); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("a refused restore left its folder: %v", err)
		}
	}
	expect(t, harness.Run(t, nil, "restore", file, "--data", first.Dir), 0, "raftbus resume")
	time.Sleep(time.Until(due.Add(time.Second)))
	restored.StartAll()
	if status := awaitVoters(t, first, 3); status.ClusterID == original.ClusterID || !status.Held || status.Nodes[0].Name != "n1" {
		t.Fatalf("%+v", status)
	}
	first.Kill()
	node := restored.Nodes[1]
	expect(t, node.Run("status"), 0, "raftbus resume")
	sendTo(t, node, "kept", text("new"))
	if bodies, last := peek(t, node, "kept"); !strings.HasPrefix(bodies, "plain large.large. ") || !strings.HasSuffix(bodies, " brief new") || last <= lastNumber {
		t.Fatalf("the queue holds %q up to number %d", bodies, last)
	}
	expect(t, node.Run("peek", "events", "--jsonl"), 0, `"state":"scheduled"`)

	expect(t, node.Run("resume"), 1, "not confirmed")
	expect(t, node.Run("resume", "--yes"), 0, "Resumed")
	harness.Eventually(t, "expiry and schedules", func() error {
		if bodies, _ := peek(t, node, "kept"); bodies != "plain large.large. new" {
			return errors.New(bodies)
		}
		if scheduled := expect(t, node.Run("peek", "events", "--jsonl"), 0).Stdout; scheduled != "" {
			return errors.New(scheduled)
		}
		return nil
	})
	receiver := receiverOn(t, node, "kept")
	if harness.ReceiveOne(t, receiver); string(harness.ReceiveOne(t, receiver).Body) != large || strings.Contains(node.Run("status").Stdout, "resume") {
		t.Fatal("the large body changed, or status still reports a hold")
	}
}

func TestExport(t *testing.T) {
	t.Parallel()
	for _, logStore := range []string{"bolt", "wal"} {
		t.Run(logStore, func(t *testing.T) {
			node := harness.Start(t, harness.Options{Nodes: 1, Entities: entities, Flags: []string{"--log-store", logStore}}).Nodes[0]
			ctx, large := harness.Context(t), strings.Repeat("large.", 100_000)
			sendTo(t, node, "kept", text("completed"), text("dead"), text("deferred"), text("locked"), text(large))
			// What came so far is in a snapshot, and the rest only in the log.
			expect(t, node.Run("backup", filepath.Join(t.TempDir(), "backup")), 0)
			receiver := receiverOn(t, node, "kept")
			harness.Must(t, receiver.CompleteMessage(ctx, harness.ReceiveOne(t, receiver), nil))
			harness.Must(t, receiver.DeadLetterMessage(ctx, harness.ReceiveOne(t, receiver), nil))
			harness.Must(t, receiver.DeferMessage(ctx, harness.ReceiveOne(t, receiver), nil))
			harness.ReceiveOne(t, receiver)
			sendTo(t, node, "events", &azservicebus.Message{Body: []byte("later"), ScheduledEnqueueTime: new(time.Now().Add(time.Hour))}, text("the last event"))
			export := func() harness.Result { return harness.Run(t, nil, "export", "--data", node.Dir) }
			expect(t, export(), 1, "in use")
			node.Kill()

			untouched := fingerprint(t, node.Dir)
			exported := expect(t, export(), 0, "Exported 6 messages").Stdout
			var found []string
			for _, m := range parseLines(t, exported) {
				found = append(found, strings.ToLower(fmt.Sprintf("%s %s %.8s", m.Entity, m.State, m.Body)))
			}
			want := []string{
				"kept deferred deferred", "kept active locked", "kept active large.la", "kept/$deadletterqueue active dead",
				"events scheduled later", "events/subscriptions/audit active the last",
			}
			if !slices.Equal(found, want) || fingerprint(t, node.Dir) != untouched {
				t.Fatalf("the folder changed, or the export has %q", found)
			}

			target := harness.Start(t, harness.Options{Nodes: 1, Entities: entities}).Nodes[0]
			expect(t, target.Run("send", "kept", "--jsonl", harness.WriteFile(t, "saved.jsonl", exported), "--from", "kept"), 0, "Sent 3")
			receiver = receiverOn(t, target, "kept")
			for _, body := range []string{"deferred", "locked", large} {
				if got := harness.ReceiveOne(t, receiver); string(got.Body) != body {
					t.Fatalf("got %.20q for %.20q", got.Body, body)
				}
			}

			// Without its log and its identity, the folder still gives what its snapshot has.
			harness.Must(t, errors.Join(os.RemoveAll(filepath.Join(node.Dir, "log")), os.Remove(filepath.Join(node.Dir, "node.json"))))
			expect(t, export(), 1, `"body":"locked"`, "may be missing")
			expect(t, harness.Run(t, nil, "export", "--data", t.TempDir()), 1, "not a node's data folder")
		})
	}
}
