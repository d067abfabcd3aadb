// Package harness runs the built raftbus program for the end-to-end tests.
//
//	c := harness.Start(t, harness.Options{Entities: harness.Queues("orders")})
//	client := c.Followers()[0].Client()
//	c.Leader().Kill()
//
// Everything it starts or opens ends with the test, and no process survives the test binary,
// however that dies. A failed test shows the nodes' logs. A node that panics, or reports a data
// race, fails its test. Methods that return no error end the test when they fail, so call them
// from the test's own goroutine.
//
// RAFTBUS_TEST_RACE=1 builds the program with the race detector. RAFTBUS_TEST_BINARY names a
// program to use instead of building one.
package harness

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because tests must pass on a loaded machine.
const Patience = 60 * time.Second

// Eventually calls check until it returns nil, and ends the test with the last error if that
// takes longer than Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Context returns a context that ends with the test, or after twice Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	return ctx
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WriteFile writes content to a new temporary file called name and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Entities returns an entities file whose one namespace has the given JSON members, such as
// `"Queues": [...], "Topics": [...]`.
func Entities(members string) string {
	return `{"UserConfig": {"Namespaces": [{"Name": "sbemulatorns", ` + members + `}]}}`
}

// Queues returns an entities file with the named queues and default settings.
func Queues(names ...string) string {
	queues := make([]map[string]string, len(names))
	for i, name := range names {
		queues[i] = map[string]string{"Name": name}
	}
	list, _ := json.Marshal(queues) // Strings always encode.
	return Entities(`"Queues": ` + string(list))
}
