package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"raftbus/cmd/raftbus/child"
)

const (
	maxOutputBytes = 16 << 20
	shownLines     = 80
)

var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|http: panic serving`)

// Process is a run of the raftbus program.
type Process struct {
	*child.Process
	t              testing.TB
	name           string
	stdout, stderr output
}

// Result is how a run ended. Code is -1 after death by a signal.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Spawn starts raftbus with args. env, as NAME=value, adds to an environment that has none of
// the user's RAFTBUS_ variables.
func Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return spawn(t, "raftbus "+strings.Join(args, " "), env, append([]string{Binary(t)}, args...))
}

// SpawnProgram is Spawn for another program.
func SpawnProgram(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	return spawn(t, path, nil, append([]string{path}, args...))
}

// Run runs raftbus as Spawn does, and waits for it to end.
func Run(t testing.TB, env []string, args ...string) Result {
	t.Helper()
	return Spawn(t, env, args...).Result()
}

func spawn(t testing.TB, name string, env, argv []string) *Process {
	t.Helper()
	p := &Process{t: t, name: name}
	cmd := exec.Command(argv[0], argv[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RAFTBUS_") })
	cmd.Env = append(inherited, env...)
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = 5 * time.Second
	var err error
	p.Process, err = child.Start(cmd)
	Must(t, err)
	t.Cleanup(p.finish)
	return p
}

func (p *Process) finish() {
	p.Kill()
	log := p.Output()
	if at := crashReport.FindStringIndex(log); at != nil {
		p.t.Errorf("%s crashed or raced:\n%.12000s", p.name, log[at[0]:])
		log = log[:at[0]]
	}
	if p.t.Failed() {
		lines := strings.Split(strings.TrimSpace(log), "\n")
		p.t.Logf("last output of %s (pid %d):\n%s", p.name, p.Pid(), strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
	}
}

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

// Output returns what the process has written so far: standard output, then standard error.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// WaitOutput waits until Output matches the regular expression, and returns the submatches.
func (p *Process) WaitOutput(pattern string) []string {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	var match []string
	Eventually(p.t, "the output of "+p.name, func() error {
		running := p.Running()
		if match = expression.FindStringSubmatch(p.Output()); match != nil {
			return nil
		}
		if !running {
			p.t.Fatalf("%s ended without printing %q", p.name, pattern)
		}
		return fmt.Errorf("nothing matches %q", pattern)
	})
	return match
}

// Result waits for the process to end by itself.
func (p *Process) Result() Result {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(2 * Patience):
		p.t.Fatalf("%s did not end", p.name)
	}
	result := Result{Stdout: p.stdout.String(), Stderr: p.stderr.String()}
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); ok {
		result.Code = exit.ExitCode()
	}
	return result
}

// output keeps the newest part of what a process writes.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.text.Len() > maxOutputBytes {
		o.text.Next(maxOutputBytes / 2)
	}
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
