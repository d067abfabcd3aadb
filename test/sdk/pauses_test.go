//go:build sdk

package sdk_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/cluster/wait"
	"raftbus/cmd/raftbus/child"
	"raftbus/test/harness"
)

const (
	feedInterval = 200 * time.Millisecond
	// longestWait is above the minute for which SDKs wait at worst.
	longestWait = 65 * time.Second
	// steadyTime is how long every processor must have worked before a fault counts as over.
	steadyTime = 3 * time.Second
)

// processors are named after their queues, and those start with the name of their SDK.
var processors = [][2]string{
	{"go", "Go"}, {"go-sessions", "Go, sessions"}, {"js", "JS"}, {"js-sessions", "JS, sessions"},
	{"python", "Python"}, {"python-sessions", "Python, sessions"}, {"java", "Java"}, {"java-sessions", "Java, sessions"},
	{"jms", "JMS, Microsoft's factory"}, {"jms-transacted", "JMS, Microsoft's factory, transacted"},
	{"jms-qpid", "JMS, Qpid with `failover:`"}, {"jms-spring", "JMS, Spring's listener"},
}

// stopwatch has each queue's longest time without a message.
type stopwatch struct {
	mutex   sync.Mutex
	last    map[string]time.Time
	longest map[string]time.Duration
}

func (w *stopwatch) handled(queue string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if last, known := w.last[queue]; known {
		w.longest[queue], w.last[queue] = max(w.longest[queue], time.Since(last)), time.Now()
	} else {
		fmt.Fprintln(os.Stderr, queue)
	}
}

func (w *stopwatch) restart(queues []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.last, w.longest = map[string]time.Time{}, map[string]time.Duration{}
	for _, queue := range queues {
		w.last[queue] = time.Now()
	}
}

// stalled lists the queues that have had no message for a second.
func (w *stopwatch) stalled() (queues []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for queue, last := range w.last {
		if w.longest[queue] == 0 || time.Since(last) > time.Second {
			queues = append(queues, queue)
		}
	}
	return queues
}

// awaitSteady returns the queues that are still stalled when patience ends.
func (w *stopwatch) awaitSteady(patience time.Duration) (stalled []string) {
	deadline, steadySince := time.Now().Add(patience), time.Now()
	for ; time.Since(steadySince) < steadyTime && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if stalled = w.stalled(); len(stalled) > 0 {
			steadySince = time.Now()
		}
	}
	return stalled
}

// TestPauses is a benchmark, which ./pauses starts. Every processor has default options, and all are on the node that fails.
func TestPauses(t *testing.T) {
	sdks := strings.Fields(os.Getenv("RAFTBUS_TEST_ONLY"))
	if len(sdks) == 0 {
		sdks = []string{"go", "js", "python", "java", "jms"}
	}
	var queues, entities, rows []string
	for _, p := range processors {
		if sdk, _, _ := strings.Cut(p[0], "-"); slices.Contains(sdks, sdk) {
			queues, rows = append(queues, p[0]), append(rows, "| "+p[1]+" |")
			entities = append(entities, fmt.Sprintf(`{"Name": %q, "Properties": {"RequiresSession": %t}}`, p[0], strings.HasSuffix(p[0], "sessions")))
		}
	}
	cluster := harness.Start(t, harness.Options{Entities: harness.Entities(`"Queues": [` + strings.Join(entities, ",") + `]`)})
	front, watch := startBalancer(t, "127.0.0.1:5671", cluster.Addrs()), new(stopwatch)
	watch.restart(queues)
	for _, queue := range queues {
		go feed(t.Context(), front, cluster.Nodes[0].Token(), queue)
	}
	for _, sdk := range sdks {
		startProcessors(t, cluster, sdk, watch)
	}
	if stalled := watch.awaitSteady(longestWait); len(stalled) > 0 {
		t.Fatalf("these never got going: %v", stalled)
	}

	theirNode := func() *harness.Node { return cluster.Nodes[front.current.Load()] }
	for _, fault := range []func(){
		func() {
			for i := range cluster.Nodes {
				if i > 0 {
					watch.awaitSteady(8 * time.Second)
				}
				node := theirNode()
				node.Stop()
				node.Restart()
			}
		},
		func() {
			node := theirNode()
			node.Pause()
			time.Sleep(5 * time.Second)
			watch.restart(queues)
			node.Resume()
		},
		func() { theirNode().Restart() },
	} {
		watch.restart(queues)
		fault()
		stalled := watch.awaitSteady(longestWait)
		watch.mutex.Lock()
		for i, queue := range queues {
			if slices.Contains(stalled, queue) {
				rows[i] += fmt.Sprintf(" over %.0f s |", time.Since(watch.last[queue]).Seconds())
			} else {
				rows[i] += fmt.Sprintf(" %.1f s |", watch.longest[queue].Seconds())
			}
		}
		watch.mutex.Unlock()
	}
	fmt.Printf("Longest time between two messages, with one sent every %v:\n\n", feedInterval)
	fmt.Printf("| Processor | Rolling restart | After a freeze of 5 s | `kill -9` |\n|---|---|---|---|\n%s\n", strings.Join(rows, "\n"))
}

// feed sends through a node that the processors are not on.
func feed(ctx context.Context, front *balancer, token, queue string) {
	for client := (http.Client{Timeout: 2 * time.Second}); wait.For(ctx, feedInterval); {
		address := front.addresses[front.firstHealthy(int(front.current.Load())+1)]
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/"+queue+"/messages", strings.NewReader("m"))
		request.Header = http.Header{"Authorization": {token}, "Brokerproperties": {`{"SessionId": "s"}`}}
		if response, err := client.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}
}

// startProcessors starts a program that prints the name of the queue for each message that it handles.
func startProcessors(t *testing.T, cluster *harness.Cluster, sdk string, watch *stopwatch) {
	node := cluster.Nodes[0]
	connectionString := strings.Replace(node.ConnectionString(), node.Addr, "127.0.0.1:5671", 1)
	s := &suite{t: t, dir: sdk, caFile: harness.WriteFile(t, "ca.pem", node.CA()), env: append(os.Environ(),
		"RAFTBUS_CONNECTION_STRING="+connectionString, "RAFTBUS_TEST_KEY="+cluster.Key, "RAFTBUS_NODES=127.0.0.1:5671")}
	var argv []string
	switch sdk {
	case "go":
		go processInGo(t.Context(), node.ClientWith(connectionString, nil), "go", watch)
		go processInGo(t.Context(), node.ClientWith(connectionString, nil), "go-sessions", watch)
		return
	case "js":
		argv = []string{"node", "processors.js"}
	case "python":
		argv = []string{".venv/bin/python", "processors.py"}
	default:
		argv = append(s.java(), "Processors")
	}
	output, input, err := os.Pipe()
	harness.Must(t, err)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, input, input
	process, err := child.Start(cmd)
	harness.Must(t, err)
	t.Cleanup(func() { process.Kill() })
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			watch.handled(lines.Text())
		}
	}()
}

type goReceiver interface {
	ReceiveMessages(context.Context, int, *azservicebus.ReceiveMessagesOptions) ([]*azservicebus.ReceivedMessage, error)
	CompleteMessage(context.Context, *azservicebus.ReceivedMessage, *azservicebus.CompleteMessageOptions) error
	Close(context.Context) error
}

// processInGo is the loop that an application needs, since this SDK has no processor.
func processInGo(ctx context.Context, client *azservicebus.Client, queue string, watch *stopwatch) {
	process := func(receiver goReceiver, err error) error {
		if err != nil {
			return err
		}
		defer func() { _ = receiver.Close(ctx) }()
		for {
			messages, err := receiver.ReceiveMessages(ctx, 1, nil)
			if len(messages) == 1 {
				watch.handled(queue)
				err = receiver.CompleteMessage(ctx, messages[0], nil)
			}
			if err != nil {
				return err
			}
		}
	}
	for wait.For(ctx, 100*time.Millisecond) {
		var err error
		if queue == "go" {
			err = process(client.NewReceiverForQueue(queue, nil))
		} else {
			err = process(client.AcceptNextSessionForQueue(ctx, queue, nil))
		}
		if ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", queue, err)
		}
	}
}
