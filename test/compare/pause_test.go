package compare

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"raftbus/cmd/raftbus/bench"
	"raftbus/test/harness"
)

// pauseAfter fails the leader under a steady load on the other nodes. The load ends once it has flowed again for a second.
func (s system) pauseAfter(b *testing.B, leader int, fail func(leader int)) float64 {
	load := s.load(slices.Delete(slices.Clone(s.addresses), leader, leader+1), "--duration", "50s", "--rate", "2000")
	load.WaitOutput(`(?m)^ +1s `)
	fail(leader)
	failed := len(load.Output())
	harness.Eventually(b, "the load flows again", func() error { return flowsAgain(load.Output()[failed:]) })
	harness.Must(b, load.Signal(os.Interrupt))
	return pauseOf(b, load)
}

// pauseOver is pauseAfter for a failure that can be mended. It leaves a cluster of three again.
func (s system) pauseOver(b *testing.B, fail, mend func(leader int)) float64 {
	leader := s.leader()
	pause := s.pauseAfter(b, leader, fail)
	mend(leader)
	// Every system gets the same time to take the node back.
	time.Sleep(3 * time.Second)
	resultOf(b, s.load(s.addresses, "--duration", "1s", "--rate", "2000"))
	return pause
}

var progressLine = regexp.MustCompile(`(\d+) acknowledged, (\d+) received`)

// flowsAgain looks for three progress lines in a row with both counts rising.
func flowsAgain(output string) error {
	rising, lines := 0, progressLine.FindAllStringSubmatch(output, -1)
	for i := 1; i < len(lines) && rising < 2; i++ {
		if rising++; lines[i][1] == lines[i-1][1] || lines[i][2] == lines[i-1][2] {
			rising = 0
		}
	}
	if rising < 2 {
		return fmt.Errorf("progress so far:\n%s", output)
	}
	return nil
}

// pauseOf reads the report of a load that was interrupted, and so could not wait for messages still locked.
func pauseOf(b *testing.B, load *harness.Process) float64 {
	var result bench.Result
	harness.Must(b, json.Unmarshal([]byte(load.Result().Stdout), &result))
	return result.LongestPause
}
