package cluster

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"
)

// These tests mostly wait for timeouts, so a small machine runs more of them at once than it has cores. -parallel still overrides this.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
