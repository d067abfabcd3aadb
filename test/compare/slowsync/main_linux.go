// Command slowsync runs a program, and adds a millisecond to every sync that it or its children make.
// That is about what a sync takes on a cloud's network disk.
package main

import (
	"log"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"raftbus/test/faults/intercept"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: slowsync PROGRAM [ARGUMENT]...")
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	process, err := intercept.Start(cmd, []int{unix.SYS_FSYNC, unix.SYS_FDATASYNC}, func(call *intercept.Call) { go delay(call) })
	if err != nil {
		log.Fatal(err)
	}
	<-process.Done
	os.Exit(process.State.ExitCode())
}

// delay sleeps in the kernel, since an idle Go program rounds its own timers up to whole milliseconds.
func delay(call *intercept.Call) {
	left := unix.NsecToTimespec(time.Millisecond.Nanoseconds())
	for unix.Nanosleep(&left, &left) != nil {
		continue // A signal has cut the sleep short.
	}
	call.Proceed()
}
