package faults

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"raftbus/fsm"
	"raftbus/test/faults/disk"
	"raftbus/test/faults/intercept"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

var (
	crashReport    = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: ).*`)
	damageReport   = regexp.MustCompile(`\S+ is damaged: .*`)
	mismatchReport = regexp.MustCompile(`state mismatch.*`)
)

// node is one `raftbus serve`. It keeps its addresses, its disk and its clock over restarts.
type node struct {
	run *run
	// name, address and clusterAddress never change.
	name, address, clusterAddress string
	// flags come after the usual ones at each start.
	flags []string
	disk  *disk.Disk
	// program, if set, runs in place of the run's own from the next start.
	program string
	// process is nil before the first start.
	process atomic.Pointer[intercept.Process]
	// shunned keeps clients away, as a load balancer would.
	shunned atomic.Bool
	// standby marks a replica.
	standby bool
	// examined is how much of the log has been read, and lastWords are its end.
	examined  int
	lastWords string
	// mayStop excuses the present process for ending, and damaged the node for finding damage.
	mayStop, damaged bool
}

// addNode prepares a node, which the next mending starts.
func (r *run) addNode(flags ...string) *node {
	r.named++
	n := &node{run: r, name: fmt.Sprint("n", r.named), address: harness.FreeAddr(r.t), clusterAddress: harness.FreeAddr(r.t), flags: flags}
	var err error
	n.disk, err = disk.New(filepath.Join(r.folder, n.name))
	r.must(err)
	r.t.Cleanup(func() {
		n.kill()
		r.must(n.disk.Close())
	})
	r.members.Store(new(append(r.nodes(), n)))
	return n
}

func (n *node) data() string      { return filepath.Join(n.disk.Root, "data") }
func (n *node) clockLink() string { return filepath.Join(n.run.folder, n.name, "clock") }
func (n *node) logFile() string   { return filepath.Join(n.run.folder, n.name+".log") }

func (n *node) connectionString() string { return n.run.connectionString(n) }

func (n *node) running() bool { return n.process.Load() != nil && n.process.Load().Running() }

// start starts the node unless it is running, and does not wait for it. The flags are for this start only.
func (n *node) start(flags ...string) {
	if n.running() {
		return
	}
	r := n.run
	n.examineExit()
	log, err := os.OpenFile(n.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	r.must(err)
	defer log.Close()
	cmd := exec.Command(cmp.Or(n.program, r.program), slices.Concat([]string{
		"serve", "--name", n.name, "--data", n.data(), "--listen", n.address, "--cluster-listen", n.clusterAddress,
	}, r.flags, n.flags, flags)...)
	calls := append(disk.Calls(), unix.SYS_CONNECT, unix.SYS_SENDTO)
	if r.capped {
		cmd = exec.Command("prlimit", append([]string{fmt.Sprint("--data=", cappedMemory)}, cmd.Args...)...)
		calls = append(calls, unix.SYS_STATFS)
	}
	cmd.Env = []string{"RAFTBUS_KEY=" + r.key, "RAFTBUS_CLUSTER_SECRET=" + r.key + r.key, "FAULTS_CLOCK_LINK=" + n.clockLink()}
	cmd.Stdout, cmd.Stderr = log, log
	process, err := intercept.Start(cmd, calls, n.handle)
	r.must(err)
	n.process.Store(process)
	n.mayStop = false
	r.log.Info("started", "node", n.name)
}

// examineLog reads what the node has written since the last call. A repair must not hide its cause.
func (n *node) examineLog() {
	r := n.run
	text, err := os.ReadFile(n.logFile())
	r.must(err)
	news := string(text[n.examined : bytes.LastIndexByte(text, '\n')+1])
	n.examined, n.lastWords = n.examined+len(news), string(text[max(0, len(text)-400):])
	if report := crashReport.FindString(news); report != "" {
		r.abort("I10", "%s crashed: %s", n.name, report)
	}
	if report := mismatchReport.FindString(news); report != "" {
		r.abort("I9", "%s reports a %s", n.name, report)
	}
	if report := damageReport.FindString(news); report != "" && (!n.damaged || !strings.Contains(report, n.data())) {
		r.abort("I10", "%s reports damage that was not done, or does not name the file: %s", n.name, report)
	}
}

// examineExit judges how the last process ended. A damaged node may stop while it cannot repair itself.
func (n *node) examineExit() {
	if process := n.process.Swap(nil); process != nil {
		if n.examineLog(); !n.mayStop && !n.damaged {
			n.run.abort("I11", "%s stopped for no reason (%s): %s", n.name, process.State, n.lastWords)
		}
		if n.damaged && strings.Contains(n.lastWords, fsm.ErrNewerFormat.Error()) {
			// A flipped bit has raised the format's number, and such a folder is never touched.
			n.wipe()
		}
	}
}

// clearSetAside does as an operator would after a repair, since a node repairs itself only a few times a day.
func (n *node) clearSetAside() {
	inCopies, _ := filepath.Glob(filepath.Join(n.data(), "namespaces", "*", "set-aside"))
	for _, folder := range append(inCopies, filepath.Join(n.data(), "set-aside")) {
		n.clearOneSetAside(folder)
	}
}

func (n *node) clearOneSetAside(folder string) {
	if _, err := os.Stat(folder); err != nil {
		return
	}
	if logs, _ := filepath.Glob(filepath.Join(folder, "*", "log")); len(logs) == 0 {
		n.run.abort("I10", "%s repaired itself, and did not keep its old log", n.name)
	}
	n.run.log.Info("repaired itself", "node", n.name)
	n.run.repairs++
	n.run.must(os.RemoveAll(folder))
	n.run.must(n.disk.WriteBack())
	n.damaged = false
}

func (n *node) signal(signal syscall.Signal) {
	if n.running() {
		n.mayStop = n.mayStop || signal == syscall.SIGKILL || signal == syscall.SIGTERM
		_ = n.process.Load().Signal(signal) // Fails only if it has just ended.
	}
}

func (n *node) kill() {
	if n.signal(syscall.SIGKILL); n.process.Load() != nil {
		<-n.process.Load().Done
	}
}

// wipe gives the node an empty disk.
func (n *node) wipe() {
	n.kill()
	n.examineExit()
	n.damaged = false
	n.run.log.Info("wiped", "node", n.name)
	n.run.must(os.RemoveAll(n.data()))
	n.run.must(n.disk.WriteBack())
}

// setClock makes the node's wall clock wrong by offset.
func (n *node) setClock(offset time.Duration) {
	n.run.must(os.Symlink(offset.String(), n.clockLink()+".next"))
	n.run.must(os.Rename(n.clockLink()+".next", n.clockLink()))
}

// call invokes an endpoint of the JSON API in default. in and out may be nil.
func (n *node) call(method, endpoint string, in, out any) error {
	return n.run.namespace.call(n, method, endpoint, in, out)
}

func (n *node) status() (status api.Status, err error) {
	err = n.call(http.MethodGet, "status", nil, &status)
	return status, err
}

func (n *node) handle(call *intercept.Call) {
	switch call.Number {
	case unix.SYS_CONNECT:
		n.connect(call)
	case unix.SYS_STATFS:
		go n.reportCappedDisk(call)
	case unix.SYS_SENDTO:
		if other, _ := n.run.addressee(call, 4); other != nil && n.run.network.IsCut(n.name, other.name) {
			call.Return(int64(call.Args[2]))
		} else {
			call.Proceed()
		}
	default:
		n.disk.Handle(call)
	}
}

// connect leads a connection to another node through the run's network.
func (n *node) connect(call *intercept.Call) {
	network := n.run.network
	other, socketAddress := n.run.addressee(call, 1)
	if other == nil {
		call.Proceed()
		return
	}
	if !other.running() && !network.IsCut(n.name, other.name) && !network.IsCut(other.name, n.name) {
		call.Fail(unix.ECONNREFUSED)
		return
	}
	port, err := network.Port(n.name, other.name, other.clusterAddress)
	binary.BigEndian.PutUint16(socketAddress[2:], uint16(port))
	if err != nil || call.Write(1, socketAddress) != nil {
		call.Fail(unix.EHOSTUNREACH)
		return
	}
	call.Proceed()
}

// addressee finds the node whose cluster port is in a call's socket address.
func (r *run) addressee(call *intercept.Call, argument int) (*node, []byte) {
	raw := call.Read(argument, unix.SizeofSockaddrInet4)
	if len(raw) < unix.SizeofSockaddrInet4 || binary.NativeEndian.Uint16(raw) != unix.AF_INET {
		return nil, nil
	}
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), binary.BigEndian.Uint16(raw[2:])).String()
	for _, n := range r.nodes() {
		if n.clusterAddress == address {
			return n, raw
		}
	}
	return nil, nil
}
