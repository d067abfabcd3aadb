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

// print gives the medians with their ranges, and then raftbus's medians as multiples of each peer's.
func (all samples) print() {
	header := []string{"Median (range)"}
	for _, contender := range contenders {
		header = append(header, contender.name)
	}
	medians := [][]string{header}
	ratios := [][]string{{"Ratio", "raftbus / RabbitMQ", "raftbus / NATS", "raftbus wal / RabbitMQ", "raftbus wal / NATS"}}
	for row, name := range rowNames {
		figures, multiples := []string{name}, []string{name}
		for _, contender := range contenders {
			figures = append(figures, spread(all[contender.name][row]))
		}
		for _, own := range contenders[:2] {
			for _, peer := range contenders[2:] {
				multiples = append(multiples, fmt.Sprintf("%.2f", median(all[own.name][row])/median(all[peer.name][row])))
			}
		}
		medians, ratios = append(medians, figures), append(ratios, multiples)
	}
	printTable(medians...)
	printTable(ratios...)
}

// draw writes the medians as bars, one panel a row.
func (all samples) draw(b *testing.B) {
	const width, barsAt, longestBar, barStep, panelStep, margin = 640, 110, 450, 20, 122, 16
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#1f2933">`+"\n",
		width, rowCount*panelStep+margin)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for row, name := range rowNames {
		top, largest, better := margin+row*panelStep, 0.0, "lower"
		if row == throughput {
			better = "higher"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold">%s <tspan font-weight="normal" fill="#616e7c">(%s is better)</tspan></text>`+"\n", margin, top+12, name, better)
		for _, contender := range contenders {
			largest = max(largest, median(all[contender.name][row]))
		}
		for i, contender := range contenders {
			value, y := median(all[contender.name][row]), top+22+i*barStep
			length := max(1, int(value/largest*longestBar))
			fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="15" fill="%s"/><text x="%d" y="%[2]d">%[9]s</text>`+"\n",
				margin, y+12, contender.name, barsAt, y, length, []string{"#1d64c8", "#6ea4ee", "#9aa5b1", "#9aa5b1"}[i], barsAt+length+6, figure(value))
		}
	}
	harness.Must(b, os.WriteFile(filepath.Join(harness.Root(b), "docs", "performance.svg"), []byte(svg.String()+"</svg>\n"), 0o644))
}
