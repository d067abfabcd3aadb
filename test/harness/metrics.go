package harness

import (
	"fmt"
	"strconv"
	"strings"
)

// Metric returns the value of one series, named as /metrics writes it.
func (n *Node) Metric(series string) float64 {
	n.t.Helper()
	_, rest, found := strings.Cut(n.Metrics(), "\n"+series+" ")
	if !found {
		n.t.Fatalf("%s has no series %s", n.Name, series)
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	Must(n.t, err)
	return value
}

// WaitMetric waits until a series has the value want on every live node.
func (c *Cluster) WaitMetric(series string, want float64) {
	c.t.Helper()
	for _, n := range c.Live() {
		Eventually(c.t, fmt.Sprintf("%s to be %v on %s", series, want, n.Name), func() error {
			if value := n.Metric(series); value != want {
				return fmt.Errorf("it is %v", value)
			}
			return nil
		})
	}
}
