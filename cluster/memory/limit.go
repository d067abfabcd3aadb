// Package memory finds out how much memory a node may use, and divides it among the node's parts.
//
// It only computes numbers. Each part keeps to its own share, and the command tells the Go runtime.
package memory

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// Limit is the bytes of memory that one node may use. Zero stands for the limit that Detect finds.
// It is also a command-line flag.
type Limit int64

const (
	// Least is the smallest limit that can be set. An idle node needs about half of it.
	Least Limit = 128 << 20
	// most keeps the arithmetic on shares far from overflow.
	most Limit = 1 << 50
	// assumed is the limit on a system that tells nothing of its memory.
	assumed Limit = 4 << 30
)

// Detect returns the limit of each of so many nodes that run side by side. They divide the
// cgroup's limit or the machine's memory, whichever is less. A data rlimit binds each by itself.
func Detect(nodes int) Limit {
	least := dataRlimit()
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		// An error means that this source sets no limit, or that the system has no such thing.
		if shared, err := source(); err == nil {
			least = min(least, shared/uint64(nodes))
		}
	}
	if least >= uint64(most) {
		return assumed
	}
	return max(Limit(least), Least)
}

// LeftForGo returns how much the Go runtime may use, given what it has mapped so far and how much of that it holds.
// What is resident beside it comes off its share: the code, and Pebble's memtables, of which many namespaces have many.
func (l Limit) LeftForGo(mapped, held int64) int64 {
	data, resident := processBytes()
	left := l.Shares().Runtime - max(resident-held, 0)
	limit := dataRlimit()
	if limit >= uint64(most) {
		return left
	}
	// Unlike a cgroup, an rlimit counts memory that is never touched, and all that Go has ever used.
	// What the rest of the process will need later must therefore be left free from the start.
	return min(left, int64(limit-limit/8)-max(data-mapped, min(outsideGo(), int64(limit/2))))
}

// OrDetected returns the limit, or this process's own if none is set.
func (l Limit) OrDetected() Limit {
	if l == 0 {
		return Detect(1)
	}
	return l
}

// Set reads a number of bytes, with or without a unit.
func (l *Limit) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > uint64(most) {
		return errors.New("write a number of bytes, or a size such as 512MiB or 4GiB")
	}
	if Limit(size) < Least {
		return fmt.Errorf("a node needs at least %d MiB", Least>>20)
	}
	*l = Limit(size)
	return nil
}

func (l Limit) String() string { return strconv.FormatInt(int64(l), 10) }

// Type names the flag's value in help texts.
func (Limit) Type() string { return "BYTES" }

const noRlimit = math.MaxUint64
