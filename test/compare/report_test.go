package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// spread is the median, and the range in brackets.
func spread(values []float64) string {
	return fmt.Sprintf("%s (%s–%s)", figure(median(values)), figure(slices.Min(values)), figure(slices.Max(values)))
}

// comparison holds each system's figures for each row, one for each round.
type comparison struct {
	rows    []row
	systems []string
	samples map[cell][]float64
}

type cell struct{ row, system string }

func (c comparison) median(r row, system string) float64 {
	return median(c.samples[cell{r.name, system}])
}

// print gives the medians with their ranges, and the first system's as multiples of the others'.
func (c comparison) print() {
	header := append([]string{"Median (range)"}, c.systems...)
	for _, peer := range c.systems[1:] {
		header = append(header, "Against "+peer)
	}
	lines := [][]string{header}
	for _, r := range c.rows {
		line := []string{r.name}
		for _, system := range c.systems {
			line = append(line, spread(c.samples[cell{r.name, system}]))
		}
		for _, peer := range c.systems[1:] {
			line = append(line, fmt.Sprintf("%.2f x", c.median(r, c.systems[0])/c.median(r, peer)))
		}
		lines = append(lines, line)
	}
	printTable(lines...)
}

// draw writes the medians as bars, one panel a row.
func (c comparison) draw(b *testing.B) {
	const width, barsAt, longestBar, barStep, panelStep, margin = 640, 110, 450, 20, 98, 16
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#1f2933">`+"\n",
		width, len(c.rows)*panelStep+margin)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for panel, r := range c.rows {
		top, largest, better := margin+panel*panelStep, 0.0, "lower"
		if r.higherIsBetter {
			better = "higher"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold">%s <tspan font-weight="normal" fill="#616e7c">(%s is better)</tspan></text>`+"\n", margin, top+12, r.name, better)
		for _, system := range c.systems {
			largest = max(largest, c.median(r, system))
		}
		for i, system := range c.systems {
			value, y := c.median(r, system), top+22+i*barStep
			length := max(1, int(value/largest*longestBar))
			fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="15" fill="%s"/><text x="%d" y="%[2]d">%[9]s</text>`+"\n",
				margin, y+12, system, barsAt, y, length, []string{"#1d64c8", "#9aa5b1", "#9aa5b1"}[i], barsAt+length+6, figure(value))
		}
	}
	harness.Must(b, os.WriteFile(filepath.Join(harness.Root(b), "docs", "performance.svg"), []byte(svg.String()+"</svg>\n"), 0o644))
}
