//go:build !windows

package group

import "syscall"

// errRefused is how a dial ends when nothing listens.
const errRefused = syscall.ECONNREFUSED
