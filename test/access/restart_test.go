package access

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"raftbus/test/harness"
)

// fileWith names a file below a folder that contains the text, or is empty.
func fileWith(t *testing.T, folder, text string) (found string) {
	harness.Must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			found = path
		}
		// A running node removes files.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return found
}

func TestANodeThatRestartsKeepsAnIssuersKeys(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "sender")
	node := c.Nodes[0]
	issuer.Rotate()
	token := issuer.Token("app", nil)
	harness.Must(t, signIn(t, node, token))
	issuer.Down.Store(true)
	node.Kill()
	c.StartAll()
	harness.Must(t, signIn(t, node, token))

	// A wrong CA must cost no more than an issuer that is down.
	run(t, node, "issuer", "update", "test", "--ca-file", harness.WriteFile(t, "ca.pem", harness.NewTLSIssuer(t).CA()))
	harness.Must(t, signIn(t, node, token))

	run(t, node, "issuer", "delete", "test", "--yes")
	run(t, node, "issuer", "create", "test", "--url", issuer.URL)
	run(t, node, "role", "grant", "sender", "--issuer", "test", "--principal", "app")
	expectWords(t, signIn(t, node, token), "status 503")
}

func TestANodeThatRestartsAloneKnowsTheLatestRoles(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 3, "owner")
	node := c.Nodes[0]
	// The first may ride on the snapshot that follows a node's start.
	for _, principal := range []string{"first-on-call", "second-on-call"} {
		run(t, node, "role", "grant", "owner", "--issuer", "test", "--principal", principal)
		harness.Eventually(t, "a snapshot with the role", func() error {
			if path := fileWith(t, filepath.Join(node.Dir, "snapshots"), principal); path == "" || filepath.Ext(filepath.Dir(path)) == ".tmp" {
				return errors.New("there is none")
			}
			return nil
		})
	}
	token := issuer.Token("second-on-call", nil)
	c.KillAll()
	node.Start()
	harness.Eventually(t, "the status", func() error {
		return fetch(t.Context(), node, http.MethodGet, "/$api/status", "", http.Header{"Authorization": {token}})
	})
}
