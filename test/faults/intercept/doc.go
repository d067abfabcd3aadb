// Package intercept starts a child process whose chosen system calls wait for this process's word.
//
// It uses seccomp's user notification, so it needs Linux 5.5 or later, and neither root nor a
// change to the child's program. The child cannot outlive this process.
package intercept
