package duration

import (
	"testing"

	"raftbus/fsm/message"
)

const foreverISO = "P10675199DT2H48M5.4775807S"

func TestEverySpellingHasOneNormalForm(t *testing.T) {
	for _, c := range []struct{ text, iso, short string }{
		{"30s", "PT30S", "30s"},
		{" PT30S ", "PT30S", "30s"},
		{"pt90m0s", "PT1H30M", "1h30m"},
		{"250ms", "PT0.25S", "0.25s"},
		{"1m500ms", "PT1M0.5S", "1m0.5s"},
		{"1.5h", "PT1H30M", "1h30m"},
		{"14d", "P14D", "14d"},
		{"P2W", "P14D", "14d"},
		{"P1Y1M", "P395D", "395d"},
		{"P0DT0H010M", "PT10M", "10m"},
		{"P1DT0.001S", "P1DT0.001S", "1d0.001s"},
		{"0", "PT0S", "0s"},
		{foreverISO, foreverISO, "forever"},
		{"P10675199DT2H48M5.477539S", foreverISO, "forever"},
		{"P99999999999999999999Y", foreverISO, "forever"},
	} {
		span, err := Parse(c.text)
		if err != nil || ISO(span) != c.iso || Short(span) != c.short {
			t.Errorf("%q gave %s and %s, %v", c.text, ISO(span), Short(span), err)
		}
		if again, err := Parse(c.short); err != nil || again != span {
			t.Errorf("%q read back as %d, %v", c.short, again, err)
		}
	}
	if span, _ := Parse("PT1M"); span != message.Minute {
		t.Errorf("PT1M is %d ms", span)
	}
}

func TestRefusesWhatIsNoDuration(t *testing.T) {
	for _, text := range []string{"", "P", "PT", "30", "-5s", "-PT5S", "1M", "P5S", "5 minutes", "PT1e9S"} {
		if span, err := Parse(text); err == nil {
			t.Errorf("%q gave %d", text, span)
		}
	}
}
