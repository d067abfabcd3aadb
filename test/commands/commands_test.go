// Package commands tests the client commands against real nodes.
package commands

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"raftbus/test/harness"
	"raftbus/transport/api"
	"raftbus/transport/jsonl"
)

// shell runs commands with one environment.
type shell struct {
	*testing.T
	env []string
}

func shellOf(t *testing.T, node *harness.Node, env ...string) shell {
	return shell{t, append([]string{"RAFTBUS_CONNECTION_STRING=" + node.ConnectionString()}, env...)}
}

// expect runs the words of line and then the arguments in more, and checks the exit status and a part of the output.
func (s shell) expect(code int, want, line string, more ...string) string {
	s.Helper()
	result := harness.Run(s.T, s.env, append(strings.Fields(line), more...)...)
	output := result.Stdout + result.Stderr
	if result.Code != code || !strings.Contains(output, want) {
		s.Fatalf("%s %q: want status %d and %q, got status %d:\n%.3000s", line, more, code, want, result.Code, output)
	}
	if at := strings.IndexFunc(output, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' }); at >= 0 {
		s.Fatalf("%s: a terminal would act on %.20q", line, output[at:])
	}
	return result.Stdout
}

func (s shell) ok(line string, more ...string) string {
	s.Helper()
	return s.expect(0, "", line, more...)
}

func decoded[T any](s shell, line string, more ...string) (value T) {
	s.Helper()
	harness.Must(s.T, json.Unmarshal([]byte(s.ok(line+" --json", more...)), &value))
	return value
}

func (s shell) counts(kind, path string) api.Counts {
	s.Helper()
	return decoded[api.Entity](s, kind+" show "+path).Counts
}

func (s shell) bodies(line string) string {
	s.Helper()
	var bodies []string
	for _, m := range decoded[[]jsonl.Message](s, line) {
		bodies = append(bodies, string(m.Body))
	}
	return strings.Join(bodies, " ")
}

// lines writes a file with count messages.
func (s shell) lines(count int, line func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return harness.WriteFile(s.T, "messages.jsonl", text.String())
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func deadLetter(i int) string {
	return fmt.Sprintf(`{"body":"%d","properties":{"n":%d,"DeadLetterReason":"r%d"}}`, i, i, i%2)
}

// TestCommands shares one node between tests that each have entities of their own.
func TestCommands(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	for name, test := range map[string]func(shell, *harness.Node){
		"entities": testEntities, "rules": testRules, "apply": testApply, "many entities": testManyEntities,
		"JSON Lines": testLines, "receive": testReceive, "hostile text": testHostileText, "sweeps": testSweeps,
		"batch bounds": testBatchBounds, "receive without waiting": testReceiveWithoutWaiting,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(shellOf(t, node), node)
		})
	}
}
