package entities

import (
	"fmt"
	"strings"
	"testing"

	"raftbus/broker"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

func subscriptionWith(members string) string {
	return `"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s", ` + members + `}]}]`
}

func queueWith(properties string) string {
	return `"Queues": [{"Name": "target"}, {"Name": "q", "Properties": {` + properties + `}}]`
}

func TestAKeyThatLooksMisspeltIsRefused(t *testing.T) {
	cases := map[string]string{
		`"Queue": []`: `line 1: Queue: unknown key: did you mean Queues?`,
		`"Queues": [{"Name": "q", "Propreties": {}}]`:                            `did you mean Properties?`,
		`"Queues": [{"Name": "q", "LockDuration": "1m"}]`:                        `Queues["q"].LockDuration: this setting belongs in the Properties`,
		subscriptionWith(`"Rule": []`):                                           `did you mean Rules?`,
		subscriptionWith(`"Properties": {"Rules": []}`):                          `this key belongs in a subscription`,
		withRule(`"SqlFilter": {"SqlExpression": "1=1"}, "SqlAction": {}`):       `did you mean Action?`,
		withRule(`"CorrelationFilter": {"Label": "a", "region": "eu"}`):          `CorrelationFilter.region: unknown key`,
		withRule(`"SqlFilter": {"SqlExpression": "1=1", "Parameter": {"a": 1}}`): `did you mean Parameters?`,
	}
	for key, meant := range map[string]string{
		"DeadLetterOnMessageExpiration": "DeadLetteringOnMessageExpiration", "EnableDeadLetteringOnMessageExpiration": "DeadLetteringOnMessageExpiration",
		"MaxDeliveries": "MaxDeliveryCount", "max_delivery_count": "MaxDeliveryCount", "LockDuration ": "LockDuration", "TTL": "DefaultMessageTimeToLive",
		"TimeToLive": "DefaultMessageTimeToLive", "DefaultMessageTTL": "DefaultMessageTimeToLive", "MaxSizeInMB": "MaxSizeInMegabytes",
		"EnableSessions": "RequiresSession", "ForwardDeadLettersTo": "ForwardDeadLetteredMessagesTo", "FowardTo": "ForwardTo", "Stauts": "Status",
		"AutoDelete": "AutoDeleteOnIdle", "EnableDuplicateDetection": "RequiresDuplicateDetection",
	} {
		cases[queueWith(fmt.Sprintf(`%q: 1`, key))] = fmt.Sprintf(`Queues["q"].Properties.%s: unknown key: did you mean %s?`, key, meant)
	}
	for members, want := range cases {
		l := newLocal(t)
		if _, err := Seed(t.Context(), l, wrap(members)); err == nil || !strings.Contains(err.Error(), want) || l.commands > 0 {
			t.Errorf("%s: %v after %d commands; want %s", members, err, l.commands, want)
		}
	}
}

func TestEverySlipInEverySettingIsCaught(t *testing.T) {
	for _, setting := range SettingsOf(model.Queue) {
		name := setting.Name
		for i := range len(name) - 1 {
			for _, slip := range []string{name[:i] + name[i+1:], name[:i] + name[i:i+1] + name[i:], name[:i] + name[i+1:i+2] + name[i:i+1] + name[i+2:]} {
				if _, err := Parse(wrap(queueWith(fmt.Sprintf(`%q: null`, slip))), model.Premium); err == nil && !strings.EqualFold(slip, name) {
					t.Errorf("%s passed for %s", slip, name)
				}
			}
		}
	}
}

func TestHarmlessKeysOnlyGetAWarning(t *testing.T) {
	keys := strings.Fields(`Description Owner Tags Notes Type Id Location Team _LockDuration //ForwardTo LockDurationComment
		RequiresDuplicateDetection DuplicateDetectionHistoryTimeWindow MaxSizeInMegabytes EnablePartitioning`)
	for _, key := range append(keys, foreignKeys...) {
		file, err := Parse(wrap(subscriptionWith(fmt.Sprintf(`"Properties": {%q: 1}`, key))), model.Premium)
		if err != nil || len(file.Warnings) != 1 {
			t.Errorf("%s: %+v, %v", key, file, err)
		}
	}
}

func TestChangesThatCanLoseMessagesHaveRisks(t *testing.T) {
	rule := func(name, expression string) string {
		return fmt.Sprintf(`{"Name": %q, "Properties": {"SqlFilter": {"SqlExpression": %q}}}`, name, expression)
	}
	rules := func(list ...string) string { return subscriptionWith(`"Rules": [` + strings.Join(list, ",") + `]`) }
	topic := func(properties string) string { return `"Topics": [{"Name": "t", "Properties": {` + properties + `}}]` }
	const detecting = `"RequiresDuplicateDetection": true, `
	// Going from each first file to the second is a risk. So is the way back only where it says so.
	for _, c := range []struct {
		from, to string
		bothWays bool
	}{
		{from: queueWith(``), to: queueWith(`"DefaultMessageTimeToLive": "1h"`)},
		{from: queueWith(`"DeadLetteringOnMessageExpiration": true`), to: queueWith(``)},
		{from: queueWith(`"AutoDeleteOnIdle": "2h"`), to: queueWith(`"AutoDeleteOnIdle": "1h"`)},
		{from: queueWith(`"MaxSizeInMegabytes": 2048`), to: queueWith(``)},
		{from: queueWith(`"MaxMessageSizeInKilobytes": 2048`), to: queueWith(``)},
		{from: queueWith(``), to: queueWith(`"Status": "ReceiveDisabled"`)},
		{from: queueWith(``), to: queueWith(`"ForwardTo": "target"`), bothWays: true},
		{from: queueWith(``), to: queueWith(`"ForwardDeadLetteredMessagesTo": "target"`)},
		{from: queueWith(detecting), to: queueWith(detecting + `"DuplicateDetectionHistoryTimeWindow": "1d"`)},
		{from: topic(`"Unmatched": "dead-letter"`), to: topic(`"Unmatched": "drop"`)},
		{from: subscriptionWith(``), to: subscriptionWith(`"Properties": {"DeadLetteringOnFilterEvaluationExceptions": false}`)},
		{from: rules(rule("a", "n = 1"), rule("b", "n = 2")), to: rules(rule("a", "n = 1"))},
		{from: rules(rule("a", "n > 1")), to: rules(rule("a", "n > 2")), bothWays: true},
		{from: rules(rule("$Default", "1=1")), to: rules(rule("a", "n = 1"))},
	} {
		l := newLocal(t)
		risky := func(members string) (found bool) {
			report, err := Apply(t.Context(), l, wrap(members), Options{})
			if err != nil || len(report.Changes) == 0 {
				t.Fatal(members, report, err)
			}
			for _, change := range report.Changes {
				found = found || len(change.Risks) > 0
			}
			return found
		}
		if risky(c.from) {
			t.Errorf("creating %s has risks", c.from)
		}
		// A starting node can ask nobody.
		if _, err := Seed(t.Context(), l, wrap(c.to)); err != nil {
			t.Fatal(err)
		}
		if !risky(c.to) {
			t.Errorf("after a start with it, going to %s has no risk", c.to)
		}
		if risky(c.from) != c.bothWays {
			t.Errorf("going back to %s: want a risk %v", c.from, c.bothWays)
		}
	}
}

func TestOnlyTheRisksThatWereShownAreTaken(t *testing.T) {
	l := newLocal(t)
	file := wrap(queueWith(`"LockDuration": "2m"`))
	mustApply(t, l, wrap(queueWith(``)))
	shown, err := Apply(t.Context(), l, file, Options{DryRun: true})
	if err != nil {
		t.Fatal(err)
	}
	mustApply(t, l, wrap(queueWith(`"DeadLetteringOnMessageExpiration": true`)))
	before := l.commands
	if _, err := Apply(t.Context(), l, file, Options{RiskDigest: shown.RiskDigest}); !broker.HasCode(err, model.Conflict) || l.commands != before {
		t.Errorf("%v after %d commands", err, l.commands-before)
	}
}

func TestTheTableAgreesWithTheMachine(t *testing.T) {
	for _, setting := range allSettings {
		kind, defaults := setting.kinds[0], model.DefaultSettings(model.Premium)
		other := map[Type]string{Boolean: fmt.Sprint(setting.Value(&defaults) != true), Integer: "7", Duration: "7s", Text: "x"}[setting.Type()]
		if choices := setting.Choices(kind); setting.Type() == Choice {
			other = choices[len(choices)-1]
		}
		changed := defaults
		if err := setting.Parse(&changed, other); err != nil {
			t.Fatal(err)
		}
		if refused := changed.CheckChange(kind, &defaults) != nil; refused != setting.Fixed {
			t.Errorf("%s: the machine refuses a change: %v", setting.Name, refused)
		}
		if setting.Help == "" || setting.Since < 1 || setting.Since > fsm.SupportedVersion {
			t.Errorf("%s lacks help or a version", setting.Name)
		}
		tooEarly, inTime := CheckVersion(kind, &changed, model.Premium, setting.Since-1), CheckVersion(kind, &changed, model.Premium, setting.Since)
		if tooEarly == nil || inTime != nil {
			t.Errorf("%s before its version: %v; at it: %v", setting.Name, tooEarly, inTime)
		}
	}
}
