package wait

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Alarm is a timer for spans under a millisecond. On Linux an idle Go program rounds its own timers up
// to whole milliseconds, which is longer than a commit on a fast disk. So this one is the kernel's.
type Alarm struct {
	// Rung is raised when the span has passed.
	Rung       Signal
	file       *os.File
	descriptor int
	set        bool
}

// NewAlarm returns an alarm that is not set. The caller must Close it.
func NewAlarm() (*Alarm, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	a := &Alarm{Rung: NewSignal(), file: os.NewFile(uintptr(descriptor), "alarm"), descriptor: descriptor}
	go func() {
		for expirations := make([]byte, 8); ; a.Rung.Raise() {
			if _, err := a.file.Read(expirations); err != nil {
				return
			}
		}
	}()
	return a, nil
}

// Set replaces the earlier span. A span of zero turns the alarm off. One goroutine may call it.
func (a *Alarm) Set(span time.Duration) {
	if span == 0 && !a.set {
		return
	}
	a.set = span > 0
	// The call fails only for a closed descriptor or a negative span.
	_ = unix.TimerfdSettime(a.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(span.Nanoseconds())}, nil)
}

// Close ends the alarm.
func (a *Alarm) Close() { _ = a.file.Close() }
