package harness

import (
	"flag"
	"log"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// Main is the TestMain of a package whose tests mostly wait for timeouts. A small machine then runs more
// of them at once than it has cores, unless the race detector keeps the nodes busy. -parallel still overrides this.
func Main(m *testing.M) {
	if os.Getenv("RAFTBUS_TEST_RACE") == "" {
		if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
