package faults

import (
	"bufio"
	"cmp"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"raftbus/test/faults/history"
	"raftbus/test/faults/network"
	"raftbus/test/faults/workload"
	"raftbus/test/harness"
)

const (
	// snapshotBytes makes a node snapshot every few seconds.
	snapshotBytes = 1 << 20
	// patience is long because nodes that are starved of CPU can take a minute to keep a leader.
	patience = 3 * harness.Patience
	// slowestRate and fastestRate bound the messages sent in a second.
	slowestRate, fastestRate = 400, 5000
)

// plan is one run on one new cluster.
type plan struct {
	program, logStore string
	seed              uint64
	// schedule is injected in order.
	schedule []fault
	// messages is the least to have acknowledged.
	messages, bodyBytes int
	// endsCut makes the cluster drain with one node cut off for good.
	endsCut bool
	// regions adds a secondary region.
	regions bool
	// voters is 3 unless it is given, and namespaces is how many there are beside default at the start.
	voters, namespaces int
	// capped gives each node only so much memory and disk.
	capped bool
}

// result is what a run did and found.
type result struct {
	// injected counts the faults that took effect, by kind and name.
	injected                      map[string]int
	messages, deliveries, repairs int
	violations                    []history.Violation
}

// run is a plan being carried out. Faults use it from the test's goroutine.
type run struct {
	plan
	// namespace is default. tenants are the others that have clients, and finished those that have been drained.
	*namespace
	tenants, finished []*namespace

	t              *testing.T
	folder         string
	flags          []string
	log            *slog.Logger
	network        *network.Network
	archives       *workload.Archives
	edits          *workload.Repairs
	members        atomic.Pointer[[]*node]
	named, repairs int

	// random is the present fault's own, so that no fault's timing changes the choices of the next.
	random *rand.Rand
	// missed is set by a fault that found nothing to act on. It is then not counted.
	missed bool
	clocks clocks
}

// aborted ends a run that cannot go on.
type aborted struct{}

// execute carries out a plan. If the test fails, the nodes' logs and data stay, with the history.
func execute(t *testing.T, p plan) result {
	folder, err := os.MkdirTemp("", "raftbus-faults-")
	harness.Must(t, err)
	r := &run{plan: p, t: t, folder: folder, network: network.New()}
	r.namespace = &namespace{run: r, name: "default", host: "localhost", key: cryptorand.Text(), history: workload.NewHistory()}
	t.Cleanup(r.keepOrRemove)
	t.Cleanup(r.network.Close)
	events, err := os.Create(filepath.Join(folder, "run.log"))
	r.must(err)
	defer events.Close()
	r.log = slog.New(slog.NewTextHandler(events, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.log.Info("planned", "seed", p.seed, "logStore", p.logStore)
	r.members.Store(new([]*node))
	r.random = rand.New(rand.NewPCG(p.seed, 0))
	outcome := result{injected: map[string]int{}}
	r.perform(outcome.injected)
	outcome.repairs = r.repairs
	for _, s := range r.everyNamespace() {
		messages, deliveries := s.history.Size()
		outcome.violations = append(outcome.violations, s.check()...)
		outcome.messages, outcome.deliveries = outcome.messages+messages, outcome.deliveries+deliveries
	}
	return outcome
}

func (r *run) perform(injected map[string]int) {
	defer func() {
		if cause := recover(); cause != nil && cause != (aborted{}) {
			panic(cause)
		}
	}()
	r.form()
	defer func() {
		for _, s := range r.everyNamespace() {
			s.load.Stop()
		}
		for _, n := range r.nodes() {
			n.kill()
		}
	}()
	r.mend()
	r.startArchives()
	r.startRepairs()
	r.pin()
	for range r.plan.namespaces {
		r.createNamespace(func(create func()) { create() })
	}
	for i, next := range r.schedule {
		r.pace(i)
		r.random, r.missed = rand.New(rand.NewPCG(r.seed, uint64(i))), false
		r.log.Info("injecting", "fault", next.String(), "at", r.history.Now())
		next.inject(r)
		r.log.Info("mending", "missed", r.missed)
		if r.mend(); !r.missed {
			injected[next.String()]++
		}
		r.hold(0, 200*time.Millisecond)
	}
	r.finish()
}

// pace aims to have the plan's messages sent by the end of its faults.
func (r *run) pace(injected int) {
	timeLeft := (r.history.Now().Seconds() + 2) / float64(injected+1) * float64(len(r.schedule)-injected)
	// Clients spend part of the time waiting for the cluster.
	wanted := 1.4 * float64(int64(r.messages)-r.load.Sent.Load()) / timeLeft
	r.load.Rate.Store(min(max(int64(wanted), slowestRate), fastestRate))
}

func (r *run) form() {
	var peers []string
	for range cmp.Or(r.voters, 3) {
		peers = append(peers, r.addNode().clusterAddress)
	}
	if r.regions {
		r.addSecondary()
	}
	r.flags = []string{
		"--join", strings.Join(peers, ","), "--entities", harness.WriteFile(r.t, "Config.json", workload.EntitiesFile),
		"--log-store", r.logStore, "--snapshot-log-bytes", strconv.Itoa(snapshotBytes),
	}
	if r.plan.namespaces > 0 {
		r.flags = append(r.flags, "--expect", strconv.Itoa(len(peers)), "--rebuild-after", rebuildAfter.String())
	}
	r.startLoad()
}

func (r *run) keepOrRemove() {
	if !r.t.Failed() {
		r.must(os.RemoveAll(r.folder))
		return
	}
	r.t.Logf("seed %d on %s: the history, the logs and the data are in %s", r.seed, r.logStore, r.folder)
	for _, s := range r.everyNamespace() {
		file, err := os.Create(filepath.Join(r.folder, "history-"+s.name+".jsonl"))
		r.must(err)
		buffered := bufio.NewWriter(file)
		r.must(errors.Join(s.history.Write(buffered), buffered.Flush(), file.Close()))
	}
}

// must is for failures of the harness itself.
func (r *run) must(err error) {
	r.t.Helper()
	harness.Must(r.t, err)
}

// abort records a violation, and ends the run.
func (r *run) abort(invariant, format string, values ...any) {
	r.history.Report(invariant, format, values...)
	panic(aborted{})
}

// await calls check until it returns nil. The invariant is broken if that outlasts patience.
func (r *run) await(invariant, what string, check func() error) {
	for started := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		// One attempt that was itself held up does not use up the wait.
		waited := time.Since(started)
		if err := check(); err == nil {
			return
		} else if waited > patience {
			r.abort(invariant, "gave up waiting for %s: %v", what, err)
		} else if waited > patience/20 {
			// The machine may be overloaded.
			r.load.Rate.Store(slowestRate)
		}
	}
}

// hold lets the fault act for a while.
func (r *run) hold(least, most time.Duration) {
	time.Sleep(least + time.Duration(r.random.Int64N(int64(most-least))))
}

func (r *run) nodes() []*node { return slices.Clone(*r.members.Load()) }

func (r *run) except(left ...*node) []*node {
	return slices.DeleteFunc(r.nodes(), func(n *node) bool { return slices.Contains(left, n) })
}

func (r *run) addresses() (addresses []string) {
	for _, n := range r.nodes() {
		if !n.shunned.Load() {
			addresses = append(addresses, n.address)
		}
	}
	return addresses
}

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

// leader needs every node to be up and connected.
func (r *run) leader() (leader *node) {
	r.await("I11", "a leader", func() error {
		status, err := r.nodes()[0].status()
		for _, leader = range r.nodes() {
			if leader.name == status.Leader {
				return nil
			}
		}
		return errors.Join(err, errors.New("there is none"))
	})
	return leader
}

func (r *run) follower() *node { return pick(r, r.except(r.leader())...) }

// anyNode is the leader half of the time.
func (r *run) anyNode() *node { return pick(r, r.leader, r.follower)() }

// awaitService requires a send to succeed through each of the nodes.
func (r *run) awaitService(nodes ...*node) {
	for _, n := range nodes {
		r.await("I11", "a send through "+n.name, func() error {
			for _, needed := range nodes {
				needed.start()
			}
			return r.load.Probe(n.address)
		})
	}
}

// mend ends every fault, and waits until the cluster is whole and every node serves.
func (r *run) mend() {
	r.network.Heal()
	for _, n := range r.nodes() {
		n.disk.SetRule(nil)
		n.signal(syscall.SIGCONT)
		n.shunned.Store(false)
	}
	for _, n := range r.except(r.serving()...) {
		n.start()
	}
	r.awaitService(r.serving()...)
	r.await("I11", "every node to be a healthy member", func() error {
		for _, n := range r.nodes() {
			n.start()
		}
		status, err := r.nodes()[0].status()
		if err != nil {
			return err
		}
		whole := len(status.Nodes) == len(r.nodes())
		for _, member := range status.Nodes {
			whole = whole && member.Healthy && (member.Voter || member.Role == "replica")
		}
		if !whole {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	for _, tenant := range r.tenants {
		tenant.awaitWhole()
	}
	r.tryKeysElsewhere()
	for _, n := range r.nodes() {
		n.examineLog()
		n.clearSetAside()
	}
}
