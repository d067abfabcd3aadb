package child

import "syscall"

// A process group of its own keeps the terminal's Ctrl-C from the child, so that the parent
// decides the order of a shutdown.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
