package workload

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"

	"raftbus/cluster/wait"
	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/test/faults/history"
	"raftbus/transport/api"
)

// archived are the entities with an archive. Between them they end messages in every way but expiry.
var archived = []int{evenEvents, sessions, expiring, inbox, lossy, slow}

// replayed is the queue that gets copies from the archive of evenEvents. Nothing receives from it.
const replayed = "replayed"

// Archives are a run's archives, and the client that keeps replaying one of them.
type Archives struct {
	w *Workload
	// replays has the counts of the replays. Their client owns it until the senders have stopped.
	replays history.Archive
}

// Archives turns nothing on yet.
func (w *Workload) Archives() *Archives { return &Archives{w: w} }

func (a *Archives) pathOf(entity int, sub model.SubQueue) model.Path {
	path := model.ParsePath(a.w.History.Entities[entity].Path)
	path.Sub = sub
	return path
}

// Start must come while the Rate is still zero. After an error it can be called again.
func (a *Archives) Start(address string) error {
	ctx := context.Background()
	if err := a.w.createQueue(address, replayed); err != nil {
		return err
	}
	for _, entity := range archived {
		change := api.EntityChange{Settings: api.Settings{"Archive": "forever"}}
		if err := a.w.callAPI(ctx, address, http.MethodPatch, client.Endpoint("entity", a.pathOf(entity, model.Main)), change, nil); err != nil {
			return err
		}
	}
	a.w.senders.clients.Go(a.keepReplaying)
	return nil
}

// keepReplaying replays one stretch of the archive after another, in steps so small that faults strike in the middle.
func (a *Archives) keepReplaying() {
	running := a.w.senders.running
	for from := int64(1); wait.For(running, 5*beat); {
		found, answered := a.sweep(api.Sweep{Action: "redrive", DryRun: true, From: from, To: replayed})
		if !answered || found.Selected == 0 {
			continue
		}
		from, a.replays.Unfinished = found.Next, found.Selected
		ask := api.Sweep{Action: "redrive", Selection: &found.Selection, Most: 1 + found.Selected/4, ReplayID: rand.Text(), To: replayed}
		var step api.SweepStep
		for !step.Done {
			if step, answered = a.sweep(ask); !answered {
				return
			}
			// Some answers count as lost.
			if mathrand.N(4) > 0 {
				ask.From = step.Next
			}
			wait.For(running, beat)
		}
		a.replays.Selected += found.Selected
		a.replays.Reported += int(step.Total)
		a.replays.Unfinished = 0
	}
}

// sweep repeats a step until it is answered, or the senders stop.
func (a *Archives) sweep(ask api.Sweep) (step api.SweepStep, answered bool) {
	for running := a.w.senders.running; running.Err() == nil; wait.For(running, beat) {
		err := a.w.callAPI(running, a.w.anyAddress(), http.MethodPost, client.Endpoint("sweep", a.pathOf(evenEvents, model.Archive)), ask, &step)
		if err == nil {
			return step, true
		}
		a.w.Logger.Debug("a step of a replay failed", "error", err)
	}
	return step, false
}

// Read lists the archives and the copies. The senders must have stopped, and the entities be drained.
func (a *Archives) Read(address string) (archives []history.Archive, err error) {
	for _, entity := range archived {
		var archive history.Archive
		if entity == evenEvents {
			archive = a.replays
			copies, err := a.list(address, model.Path{Name: replayed})
			if err != nil {
				return nil, err
			}
			for _, m := range copies {
				archive.Copies = append(archive.Copies, m.Message)
				if m.Changed {
					a.w.History.Report("I13", "the copy of message %d has changed bytes", m.Message)
				}
			}
		}
		if archive.Messages, err = a.list(address, a.pathOf(entity, model.Archive)); err != nil {
			return nil, err
		}
		var described api.Entity
		if err := a.w.callAPI(context.Background(), address, http.MethodGet, client.Endpoint("entity", a.pathOf(entity, model.Main)), nil, &described); err != nil {
			return nil, err
		}
		archive.Entity, archive.Settler, archive.Evicted = entity, keyName, int(described.Totals.ArchiveEvicted)
		archives = append(archives, archive)
	}
	return archives, nil
}

func (a *Archives) list(address string, path model.Path) (list []history.Archived, err error) {
	for from := int64(1); ; {
		var page api.Messages
		endpoint := client.Endpoint("messages", path, "from", from, "top", model.MaxPeekMessages, "bodyBytes", 2*largeBytes)
		if err := a.w.callAPI(context.Background(), address, http.MethodGet, endpoint, nil, &page); err != nil || len(page.Messages) == 0 {
			return list, err
		}
		for i := range page.Messages {
			m := &page.Messages[i]
			id, _ := strconv.Atoi(message.Value(m.MessageID).Text)
			changed, foreign := a.w.judge(id, append([]byte(m.Body), m.BodyBase64...))
			list = append(list, history.Archived{
				Message: id, Sequence: m.SequenceNumber, Outcome: m.Outcome, By: m.SettledBy, Count: m.DeliveryCount, Dead: m.WasDeadLetter,
				Changed: changed || foreign,
			})
			from = m.SequenceNumber + 1
		}
	}
}

// Purge empties the archives, through their entities, and the queue of copies.
func (a *Archives) Purge(address string) error {
	paths := []model.Path{{Name: replayed}}
	for _, entity := range archived {
		paths = append(paths, a.pathOf(entity, model.Main))
	}
	for _, path := range paths {
		for step := (api.SweepStep{}); !step.Done; {
			if err := a.w.callAPI(context.Background(), address, http.MethodPost, client.Endpoint("sweep", path), api.Sweep{Action: "purge"}, &step); err != nil {
				return err
			}
		}
	}
	return nil
}
