package harness

import (
	"fmt"
	"os"
	"strconv"
)

// CapMemory makes the system refuse the node more memory than this, from its next start. It needs Linux's prlimit.
func (n *Node) CapMemory(bytes int64) {
	n.Wrapper = append(n.Wrapper, "prlimit", fmt.Sprintf("--data=%d", bytes))
}

// CapDisk moves the data folder of a node that is not running to a file system of that size, which
// lasts until the test ends. Only the node can see it. It needs Linux's user namespaces.
func (n *Node) CapDisk(bytes int64) {
	n.t.Helper()
	Must(n.t, os.MkdirAll(n.Dir, 0o700))
	mount := n.t.TempDir()
	// cat keeps the mount alive over the node's restarts, and ends with the test.
	const script = `mount -t tmpfs -o size="$1" tmpfs "$2" && cp -a "$3" "$2/data" && echo mounted && exec cat`
	owner := SpawnProgram(n.t, "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", fmt.Sprint(bytes), mount, n.Dir)
	owner.WaitOutput("mounted")
	n.Dir = mount + "/data"
	n.Wrapper = append(n.Wrapper, "nsenter", "--target", strconv.Itoa(owner.Pid()), "--user", "--mount", "--preserve-credentials")
}
