package commands

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
	"raftbus/transport/api"
	"raftbus/transport/jsonl"
)

// interruption is what happens around the first request of a command that would destroy something.
type interruption struct {
	// before runs between the user's answer and that request.
	before     func()
	loseAnswer bool
	// terminal, if set, is where the command reads its answer.
	terminal io.Reader
}

// agree runs a command that is answered with yes, through a proxy that brings the interruption about, and checks its outcome.
func (s shell) agree(node *harness.Node, event interruption, code int, line string, wants ...string) {
	s.Helper()
	reached, resume := make(chan struct{}), make(chan struct{})
	first := make(chan struct{}, 1)
	first <- struct{}{}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.Addr})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The node reports a body that was cut short.
		r.Body = io.NopCloser(bytes.NewReader(body))
		dryRun := bytes.Contains(body, []byte(`"dryRun":true`)) || r.URL.Query().Get("dryRun") == "true" || r.URL.Path == "/$api/plan-update"
		if r.Method == http.MethodGet || dryRun || len(first) == 0 {
			forward.ServeHTTP(w, r)
			return
		}
		<-first
		close(reached)
		<-resume
		if event.loseAnswer {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	command := exec.CommandContext(harness.Context(s.T), harness.Binary(s.T), append(strings.Fields(line), "--node", proxy.Listener.Addr().String())...)
	command.Env, command.Stdin = s.env, cmp.Or[io.Reader](event.terminal, strings.NewReader("y\n"))
	ended := make(chan string, 1)
	go func() {
		output, _ := command.CombinedOutput() // The status is checked below.
		ended <- string(output)
	}()
	select {
	case output := <-ended:
		s.Fatalf("%s changed nothing:\n%s", line, output)
	case <-reached:
	}
	func() {
		defer close(resume)
		if event.before != nil {
			event.before()
		}
	}()
	output := <-ended
	for _, want := range wants {
		if command.ProcessState.ExitCode() != code || !strings.Contains(output, want) {
			s.Fatalf("%s: want status %d and %q, got status %d:\n%s", line, code, want, command.ProcessState.ExitCode(), output)
		}
	}
}

func numbered(i int) string { return fmt.Sprintf(`{"body":"%d","properties":{"n":%d}}`, i, i) }

// lockFirst locks the oldest messages of a queue.
func (s shell) lockFirst(node *harness.Node, queue string, count int) (*azservicebus.Receiver, []*azservicebus.ReceivedMessage) {
	receiver, err := node.Client().NewReceiverForQueue(queue, nil)
	harness.Must(s.T, err)
	locked, err := receiver.ReceiveMessages(harness.Context(s.T), count, &azservicebus.ReceiveMessagesOptions{TimeAfterFirstMessage: harness.Patience})
	harness.Must(s.T, err)
	equal(s, "locked", len(locked), count)
	return receiver, locked
}

func TestNothingIsDeletedUnasked(t *testing.T) {
	t.Parallel()
	for name, unfinalized := range map[string]bool{"version 1": true, "newest version": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testConfirmations(t, harness.Start(t, harness.Options{Nodes: 1, Unfinalized: unfinalized}).Nodes[0])
		})
	}
}

func testConfirmations(t *testing.T, node *harness.Node) {
	for name, test := range map[string]func(shell, *harness.Node){
		"later dead letters": testLaterDeadLetters, "locks that end": testLocksThatEnd, "made again": testMadeAgain, "lost answer": testLostAnswer,
		"scattered redrive": testScatteredRedrive, "grown entity": testGrownEntity, "risky apply": testRiskyApply, "empty segments": testEmptySegments,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(shellOf(t, node), node)
		})
	}
}

func testLaterDeadLetters(s shell, node *harness.Node) {
	for action, want := range map[string]string{"purge": "Purged 3 messages", "redrive": "Redrove 3 messages"} {
		queue := "later-" + action
		s.ok("queue create " + queue)
		s.ok("send "+queue+" --jsonl", s.lines(50, numbered))
		receiver, locked := s.lockFirst(node, queue, 43)
		deadLetter := func(early bool) {
			for i, m := range locked {
				if (i%20 == 0) == early {
					harness.Must(s.T, receiver.DeadLetterMessage(harness.Context(s.T), m, nil))
				}
			}
		}
		deadLetter(true)
		s.agree(node, interruption{before: func() { deadLetter(false) }}, 0, action+" "+queue+"/$deadletterqueue", want)
		equal(s, "dead letters", s.counts("queue", queue).DeadLettered, 40)
	}
}

func testLocksThatEnd(s shell, node *harness.Node) {
	s.ok("queue create unlocked")
	s.ok("send unlocked --jsonl", s.lines(6, numbered))
	receiver, locked := s.lockFirst(node, "unlocked", 2)
	s.agree(node, interruption{before: func() {
		s.ok("receive unlocked")
		for _, m := range locked {
			harness.Must(s.T, receiver.AbandonMessage(harness.Context(s.T), m, nil))
		}
		s.ok("send unlocked new")
	}}, 0, "purge unlocked", "Delete 4 of the 6", "Purged 3 messages", "Left 2", "Another 1 had gone")
	equal(s, "left", s.bodies("peek unlocked"), "0 1 new")
}

func testMadeAgain(s shell, node *harness.Node) {
	makeAgain := func() {
		s.ok("queue delete again --yes")
		s.ok("queue create again")
		s.ok("send again new")
	}
	s.ok("queue create again")
	s.ok("send again old")
	for _, line := range []string{"purge again", "queue delete again"} {
		s.agree(node, interruption{before: makeAgain}, 1, line, "deleted and made again")
		equal(s, "left", s.bodies("peek again"), "new")
	}
}

func testLostAnswer(s shell, node *harness.Node) {
	s.ok("queue create lost")
	s.ok("send lost/$deadletterqueue --direct --jsonl", s.lines(42, numbered))
	s.agree(node, interruption{loseAnswer: true}, 0, "redrive lost", "Redrove 42 messages from")
	receiveTwo := func() { s.ok("receive lost -n 2") }
	s.agree(node, interruption{before: receiveTwo, loseAnswer: true}, 0, "purge lost", "Purged 40 messages from", "Another 2 had gone")
}

func testScatteredRedrive(s shell, _ *harness.Node) {
	const count, where = 2500, "n < 300 OR n % 3 <> 0 OR n > 2300"
	var want []string
	for n := range count {
		if n < 300 || n%3 != 0 || n > 2300 {
			want = append(want, fmt.Sprint(n))
		}
	}
	s.ok("queue create scattered")
	s.ok("send scattered/$deadletterqueue --direct --jsonl", s.lines(count, numbered))
	s.expect(0, fmt.Sprintf("Redrove %d messages", len(want)), "redrive scattered --where", where)
	equal(s, "order", s.bodies("peek scattered --all"), strings.Join(want, " "))

	// A topic's redrive does several steps of work for each message, so its commands stop early.
	s.ok("topic create wide --unmatched dead-letter")
	s.ok("send wide --jsonl", s.lines(700, numbered))
	for _, name := range []string{"a", "b", "c"} {
		s.ok("subscription create wide " + name)
	}
	s.expect(0, "Redrove 700 messages", "redrive wide")
	redriven := decoded[[]jsonl.Message](s, "peek wide/subscriptions/c --all")
	equal(s, "redriven", len(redriven), 700)
	for i, m := range redriven {
		equal(s, "order", string(m.Body), fmt.Sprint(i))
	}
}

func testGrownEntity(s shell, node *harness.Node) {
	s.ok("topic create grown")
	s.ok("subscription create grown a")
	s.ok("send grown one")
	s.agree(node, interruption{before: func() { s.ok("send grown two") }}, 1, "topic delete grown", "with 1 subscription and 1 message?", "now holds 2")
	s.agree(node, interruption{before: func() { s.ok("subscription create grown b") }}, 1, "topic delete grown", "now has 2")
	s.agree(node, interruption{}, 0, "topic delete grown", "Deleted the topic")
}

func testRiskyApply(s shell, node *harness.Node) {
	file := func(properties string) string {
		return harness.WriteFile(s.T, "Config.json", harness.Entities(`"Queues": [{"Name": "risky", "Properties": {`+properties+`}}]`))
	}
	setting := func(name string) any { return decoded[api.Entity](s, "queue show risky").Settings[name] }
	const keeping = `"DeadLetteringOnMessageExpiration": true`
	s.ok("apply", file(keeping))
	s.ok("send risky kept")
	s.expect(1, "did you mean DeadLetteringOnMessageExpiration?", "apply --yes", file(`"DeadLetterOnMessageExpiration": true`))
	s.expect(1, "will be dropped instead of dead-lettered\n    it holds 1 message now", "apply", file(``))
	equal(s, "dead-lettering", setting("DeadLetteringOnMessageExpiration"), true)

	short := file(keeping + `, "DefaultMessageTimeToLive": "1h"`)
	s.agree(node, interruption{before: func() { s.ok("queue update risky --max-size 2048") }}, 1, "apply "+short, "expire sooner", "has changed since")
	s.agree(node, interruption{}, 0, "apply "+short, "smaller quota", "Made 1 change")
	s.ok("apply --yes", file(``))
	equal(s, "dead-lettering", setting("DeadLetteringOnMessageExpiration"), false)
}

// testEmptySegments has the paths that are left when a shell expands an unset variable, or $DeadLetterQueue.
func testEmptySegments(s shell, node *harness.Node) {
	s.ok("queue create bare")
	s.ok("send bare kept")
	s.ok("topic create bare-topic")
	s.ok("subscription create bare-topic s --sql n=1")
	for _, line := range []string{"purge bare/ --yes", "purge bare// --yes", "receive bare/", "queue delete bare/ --yes"} {
		s.expect(2, "has an empty part", line)
	}
	const entry = `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">%s</content></entry>`
	rule := func(name string) string {
		return fmt.Sprintf(entry, "<RuleDescription><Name>"+name+"</Name></RuleDescription>")
	}
	for _, c := range []struct{ method, path, ifMatch, body string }{
		{http.MethodPut, "/bare-topic/subscriptions/s/rules/", "*", rule("")},
		{http.MethodPut, "/bare-topic/subscriptions/s/rules/", "*", rule("$Default")},
		{http.MethodPut, "/bare-topic/subscriptions/s/rules", "", rule("")},
		{http.MethodPut, "/bare/", "*", fmt.Sprintf(entry, "<QueueDescription/>")},
		{method: http.MethodDelete, path: "/bare/"},
		{method: http.MethodDelete, path: "/bare-topic/subscriptions/s/"},
		{method: http.MethodDelete, path: "/bare//messages/head?timeout=0"},
		{method: http.MethodDelete, path: "/$api/entity?path=bare/"},
		{method: http.MethodDelete, path: "/$api/key?path=/&name=none"},
		{method: http.MethodPut, path: "/$api/rule?path=bare-topic/subscriptions/s", body: `{"name":"","sql":"1=1"}`},
		{method: http.MethodPost, path: "/$api/sweep?path=bare/", body: `{"action":"purge"}`},
		{method: http.MethodPost, path: "/$api/sweep?path=bare", body: `{"action":"purge","selection":""}`},
	} {
		request, err := http.NewRequestWithContext(harness.Context(s.T), c.method, "http://"+node.Addr+c.path, strings.NewReader(c.body))
		harness.Must(s.T, err)
		request.Header.Set("Authorization", node.Token())
		request.Header.Set("If-Match", c.ifMatch)
		if status, body, err := harness.Fetch(request); err != nil || status != http.StatusBadRequest {
			s.Errorf("%s %s: status %d, %v: %s", c.method, c.path, status, err, body)
		}
	}
	s.expect(0, "n=1", "rule show bare-topic s $Default")
	equal(s, "left", s.bodies("peek bare"), "kept")
}
