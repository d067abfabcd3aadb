//go:build unix

package main

import (
	"os"
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a panic, or a lack of memory, end the process with SIGABRT. Go would exit
// with status 2, which service managers are told is a wrong setting that no restart cures.
func abortOnCrash() {
	debug.SetTraceback("crash")
	// A core dump would hold the keys, and delay the restart. Go's own switch for one still works.
	if os.Getenv("GOTRACEBACK") != "crash" {
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // Any process may lower a limit.
	}
}
