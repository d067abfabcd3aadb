// Package child starts processes that cannot outlive their parent, even when the parent is
// killed without a chance to clean up.
//
// The parent holds the write end of the child's standard input and never writes to it. The
// system closes it when the parent dies, and a child that watches Orphaned then exits. On
// Linux the kernel kills the child as well, which also ends one that is suspended.
package child

import (
	"io"
	"os"
	"os/exec"
	"runtime"
)

// Process is a started child.
type Process struct {
	cmd      *exec.Cmd
	lifeline io.Closer
	done     chan struct{}
	err      error
}

// Start starts cmd, whose Stdin must be unset.
func Start(cmd *exec.Cmd) (*Process, error) {
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = attributes()
	p := &Process{cmd: cmd, lifeline: lifeline, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the death signal when the starting thread ends, so keep the thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Dismiss asks a child that watches Orphaned to shut down. It works where signals do not.
func (p *Process) Dismiss() { _ = p.lifeline.Close() }

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if it has ended already.
	<-p.done
}

// Done is closed when the process has ended and all its output is written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end and returns nil if its exit status was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Orphaned is for the child: the channel is closed when the parent has died or dismissed it.
func Orphaned() <-chan struct{} {
	orphaned := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(orphaned)
	}()
	return orphaned
}
