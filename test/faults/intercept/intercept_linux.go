package intercept

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Process is a started child.
type Process struct {
	*os.Process
	// Done is closed once the process has ended and its last call has been handled. State is then set.
	Done  chan struct{}
	State *os.ProcessState

	listener syscall.RawConn
}

// Call is a system call that has not run yet. Its thread waits for Proceed, Return or Fail, from any goroutine.
type Call struct {
	Process *Process
	Number  int
	Args    [6]uint64

	id     uint64
	thread int
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id            uint64
	thread, flags uint32
	number        int32
	architecture  uint32
	instruction   uint64
	args          [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// Start starts cmd and gives handle, one at a time, each call whose number is listed. Of openat it
// gives only those that may create a file.
func Start(cmd *exec.Cmd, numbers []int, handle func(*Call)) (*Process, error) {
	p := &Process{Done: make(chan struct{})}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The filter goes on this thread for the child to inherit. Never unlocked, the thread ends with the goroutine.
		runtime.LockOSThread()
		listener, err := installFilter(numbers)
		if err != nil {
			started <- fmt.Errorf("installing a seccomp filter with a listener: %w", err)
			return
		}
		if p.listener, err = listener.SyscallConn(); err == nil {
			err = cmd.Start()
		}
		p.Process = cmd.Process
		if started <- err; err != nil {
			_ = listener.Close()
			return
		}
		served := make(chan struct{})
		go func() {
			defer close(served)
			for call := p.receive(); call != nil; call = p.receive() {
				handle(call)
			}
		}()
		_ = cmd.Wait() // State tells the same.
		p.State = cmd.ProcessState
		_ = listener.Close()
		<-served
		close(p.Done)
	}()
	return p, <-started
}

func installFilter(numbers []int) (*os.File, error) {
	const (
		load, jumpIfEqual, jumpIfSet = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
		numberOffset, flagsOffset    = 0, 32
	)
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	filter := []unix.SockFilter{{Code: load, K: numberOffset}}
	for _, number := range numbers {
		verdict := []unix.SockFilter{notify}
		if number == unix.SYS_OPENAT {
			verdict = []unix.SockFilter{{Code: load, K: flagsOffset}, {Code: jumpIfSet, K: unix.O_CREAT, Jf: 1}, notify, allow}
		}
		filter = append(append(filter, unix.SockFilter{Code: jumpIfEqual, K: uint32(number), Jf: uint8(len(verdict))}), verdict...)
	}
	filter = append(filter, allow)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	install := func(flags uintptr) (uintptr, syscall.Errno) {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		return fd, errno
	}
	// Since Linux 5.19 a signal need not interrupt a waiting call, which is how a real disk behaves.
	fd, errno := install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL {
		fd, errno = install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if errno != 0 {
		return nil, errno
	}
	err := unix.SetNonblock(int(fd), true)
	return os.NewFile(fd, "seccomp listener"), err
}

// receive returns nil once the listener is closed.
func (p *Process) receive() *Call {
	var n notification
	err := p.listener.Read(func(fd uintptr) bool {
		for {
			// The ioctl ignores O_NONBLOCK.
			waiting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(waiting, 0); errors.Is(err, unix.EINTR) {
				continue
			} else if waiting[0].Revents&unix.POLLIN == 0 {
				return false
			}
			n = notification{}
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n))); errno == 0 {
				return true
			}
		}
	})
	if err != nil {
		return nil
	}
	return &Call{Process: p, Number: int(n.number), Args: n.args, id: n.id, thread: int(n.thread)}
}

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.Done:
		return false
	default:
		return true
	}
}

// Proceed lets the kernel run the call.
func (c *Call) Proceed() { c.respond(response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Return ends the call with a result, without running it.
func (c *Call) Return(value int64) { c.respond(response{value: value}) }

// Fail ends the call with an error, without running it.
func (c *Call) Fail(errno syscall.Errno) { c.respond(response{errno: -int32(errno)}) }

// respond fails only if the caller has died meanwhile.
func (c *Call) respond(r response) {
	r.id = c.id
	_ = c.Process.listener.Control(func(fd uintptr) {
		for errno := unix.EINTR; errno == unix.EINTR; {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
		}
	})
}

// Descriptor is a path that leads to the file which an argument holds open.
func (c *Call) Descriptor(argument int) string {
	name := "/fd/" + strconv.Itoa(int(int32(c.Args[argument])))
	if int32(c.Args[argument]) == unix.AT_FDCWD {
		name = "/cwd"
	}
	return "/proc/" + strconv.Itoa(c.thread) + name
}

// Path resolves a folder's descriptor and the name in the argument after it. It is empty if the caller has died.
func (c *Call) Path(argument int) string {
	name, _, _ := bytes.Cut(c.Read(argument+1, unix.PathMax), []byte{0})
	if len(name) == 0 || name[0] == '/' {
		return string(name)
	}
	folder, _ := os.Readlink(c.Descriptor(argument))
	return filepath.Join(folder, string(name))
}

// Read returns up to size bytes of the memory that an argument points to.
func (c *Call) Read(argument, size int) []byte {
	data := make([]byte, size)
	n, _ := unix.ProcessVMReadv(c.thread, local(data), []unix.RemoteIovec{{Base: uintptr(c.Args[argument]), Len: size}}, 0)
	return data[:max(n, 0)]
}

// Write replaces the memory that an argument points to.
func (c *Call) Write(argument int, data []byte) error {
	_, err := unix.ProcessVMWritev(c.thread, local(data), []unix.RemoteIovec{{Base: uintptr(c.Args[argument]), Len: len(data)}}, 0)
	return err
}

func local(data []byte) []unix.Iovec {
	vector := unix.Iovec{Base: &data[0]}
	vector.SetLen(len(data))
	return []unix.Iovec{vector}
}
