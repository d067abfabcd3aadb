package jsonl

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// timeSyntax is ISO 8601 and its spellings in SQL, Python and Go. The groups are the date, the hour and minute,
// the seconds, and the zone as a name or as the hours and minutes of an offset.
var timeSyntax = regexp.MustCompile(`(?i)^(\d{4}-\d\d-\d\d)[T ](\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)? ?(?:(Z|UTC|GMT)|([+-]\d\d)(?::?(\d\d))?(?: [A-Z]{3,5})?)$`)

// parseTime refuses what it would have to guess: the zone, whether the day or the month comes first, or the unit of a number.
func parseTime(written string) (time.Time, error) {
	layout, text := http.TimeFormat, strings.TrimSpace(written)
	if parts := timeSyntax.FindStringSubmatch(text); parts != nil {
		layout = time.RFC3339
		text = parts[1] + "T" + parts[2] + cmp.Or(parts[3], ":00") + cmp.Or(parts[5], "+00") + ":" + cmp.Or(parts[6], "00")
	}
	moment, err := time.Parse(layout, text)
	if err != nil {
		return moment, fmt.Errorf("%.100q is not a date and time with a zone: write it like 2031-03-04T05:06:07Z or 2031-03-04 06:06+01:00", written)
	}
	return moment.UTC(), nil
}
