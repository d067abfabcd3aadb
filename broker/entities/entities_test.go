package entities

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"raftbus/fsm"
	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// local is a machine with a log of its own.
type local struct {
	sync.Mutex
	*fsm.Machine
	commands uint64
}

func newLocal(t *testing.T) *local {
	l := &local{Machine: fsm.New(nil)}
	if _, err := l.Apply(1, 1, fsm.SealEntry(1, fsm.AppendBatch(nil, 0, 0, 1, fsm.AppendCommand(nil, &fsm.Register{Node: "n", Nonce: [16]byte{1}})))); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *local) Read(_ context.Context, view func(*fsm.Machine)) error {
	l.Lock()
	defer l.Unlock()
	view(l.Machine)
	return nil
}

func (l *local) Do(_ context.Context, command fsm.Command) (any, error) {
	l.Lock()
	defer l.Unlock()
	l.commands++
	effects, err := l.Apply(l.Index()+1, 1, fsm.SealEntry(1, fsm.AppendBatch(nil, 1, l.commands, 1, fsm.AppendCommand(nil, command))))
	if err != nil {
		return nil, err
	}
	if refusal := effects.Outcomes[0].Result.Err; refusal != nil {
		return nil, refusal
	}
	return effects.Outcomes[0].Result.Value, nil
}

func (l *local) definitions() (all []model.Definition) {
	for _, id := range l.EntityIDs() {
		info, _ := l.Entity(id)
		all = append(all, model.Definition{Kind: info.Kind, Path: info.Path, Settings: info.Settings, Rules: l.Rules(id, 0, math.MaxInt)})
	}
	return all
}

func (l *local) get(t *testing.T, path string) model.EntityInfo {
	t.Helper()
	info, err := l.Lookup(model.ParsePath(path))
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func wrap(members string) []byte {
	return []byte(`{"UserConfig": {"Namespaces": [{` + members + `}]}}`)
}

func withRule(properties string) string {
	return `"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s", "Rules": [{"Name": "r", "Properties": {` + properties + `}}]}]}]`
}

const sample = `"Queues": [
	{"Name": "intake", "Properties": {"ForwardTo": "Claims", "MaxDeliveryCount": 4, "LockDuration": "PT30S", "RetryBackoffMin": "1s", "RetryBackoffMax": "1m"}},
	{"Name": "audit", "Properties": {"RequiresSession": true, "ForwardTo": "", "UserMetadata": "café", "MaxSizeInMegabytes": 2048, "Status": "SendDisabled",
		"AuthorizationRules": [{"KeyName": "reader", "Rights": ["Listen"], "PrimaryKey": "secret-1", "SecondaryKey": "secret-2"}]}}
],
"Topics": [{"Name": "claims", "Properties": {"Unmatched": "reject"}, "Subscriptions": [
	{"Name": "all"},
	{"Name": "large", "Rules": [
		{"Name": "sql", "Properties": {"FilterType": "Sql", "Action": {"SqlExpression": "SET big = TRUE"}, "SqlFilter": {
			"SqlExpression": "amount > @least AND due - filed < @wait", "Parameters": {"@least": 1000.0, "@wait": {"Type": "duration", "Value": "P1D"}}}}},
		{"Name": "match", "Properties": {"FilterType": "Correlation", "CorrelationFilter": {"Label": "urgent", "Properties": {"floor": 2, "open": true, "city": "Oslo"}}}}
	]}
]}]`

func mustApply(t *testing.T, l *local, content []byte) (changes []string) {
	t.Helper()
	report, err := Apply(t.Context(), l, content, Options{})
	if err != nil || len(report.Warnings) > 0 {
		t.Fatal(err, report.Warnings)
	}
	for _, change := range report.Changes {
		changes = append(changes, change.String())
	}
	return changes
}

func TestAFileBecomesEntities(t *testing.T) {
	l := newLocal(t)
	mustApply(t, l, wrap(sample))
	want := model.DefaultSettings(model.Premium)
	want.ForwardTo, want.MaxDeliveryCount, want.LockDuration = "Claims", 4, 30*message.Second
	want.RetryBackoffMin, want.RetryBackoffMax = message.Second, message.Minute
	if got := l.get(t, "intake").Settings; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if rules := l.Rules(l.get(t, "claims/subscriptions/all").ID, 0, 9); len(rules) != 1 || rules[0].Kind != filter.True {
		t.Errorf("no rules in the file gave %+v", rules)
	}
	rules := l.Rules(l.get(t, "claims/subscriptions/large").ID, 0, 9)
	if len(rules) != 2 || rules[0].Correlation.Properties[0].Value != message.IntValue(message.Int32, 2) || rules[1].Parameters[0].Value != message.FloatValue(1000) {
		t.Errorf("listed rules gave %+v", rules)
	}
	if again := mustApply(t, l, wrap(sample)); again != nil {
		t.Errorf("a second time: %q", again)
	}
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	clean, err := Parse(wrap(sample), model.Premium)
	if err != nil {
		t.Fatal(err)
	}
	text := string(wrap(sample))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, variant := range map[string]string{
		"byte-order mark": "\ufeff" + text,
		"UTF-16":          wide,
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"comments":        "/* head */" + strings.ReplaceAll(text, "\n", " // note\n") + "// tail",
		"trailing commas": strings.ReplaceAll(text, "}]", "},]"),
		"key case":        strings.NewReplacer(`"Name"`, `"name"`, `"Properties"`, `"PROPERTIES"`, `"Sql"`, `"sql"`, "UserConfig", "userConfig").Replace(text),
		"spellings":       strings.NewReplacer(`: 4,`, `: "4",`, `PT30S`, `30s`, `2048`, `2048.0`, `"ForwardTo": ""`, `"ForwardTo": null`).Replace(text),
	} {
		if file, err := Parse([]byte(variant), model.Premium); err != nil || file.marker() != clean.marker() || file.Warnings != nil {
			t.Errorf("%s: %+v, %v", name, file, err)
		}
	}
}

func TestUnknownKeysAreReportedWithTheirPath(t *testing.T) {
	file, err := Parse(wrap("\"Owner\": [],\n"+`"Queues": [{"Name": "q", "Properties": {"Team": 3}}]`), model.Premium)
	if err != nil || len(file.Warnings) != 2 || !strings.HasPrefix(file.Warnings[0], "line 1: Owner: unknown key") ||
		!strings.HasPrefix(file.Warnings[1], `line 2: Queues["q"].Properties.Team: unknown key`) {
		t.Errorf("%+v, %v", file, err)
	}
}

func TestABadValueIsNamedAndNothingIsApplied(t *testing.T) {
	queue := func(properties string) string {
		return `"Queues": [{"Name": "fine"}, {"Name": "q", "Properties": {` + properties + `}}]`
	}
	for members, want := range map[string]string{
		queue(`"LockDuration": "soon"`):                        `Queues["q"].Properties.LockDuration: "soon" is not a duration`,
		queue(`"LockDuration": 30`):                            `LockDuration: "30" is not a duration`,
		queue(`"MaxDeliveryCount": 0`):                         `Queues["q"]: MaxDeliveryCount must be at least 1`,
		queue(`"MaxDeliveryCount": 4294967297`):                `too large`,
		queue(`"MaxDeliveryCount": 2.5`):                       `not a whole number`,
		queue(`"RequiresSession": "yes"`):                      `RequiresSession: "yes" is not true or false`,
		queue(`"Status": []`):                                  `Status: expected a single value`,
		queue(`"ForwardTo": "nowhere"`):                        `queue q: ForwardTo names "nowhere"`,
		queue(`"Status": "Active", "status": "Active"`):        `appears twice`,
		queue("\"UserMetadata\": \"caf\xe9\""):                 `not UTF-8`,
		`"Queues": [{"Name": "a b"}]`:                          `name "a b" is not valid`,
		`"Queues": [{}]`:                                       `Queues[0]: a queue needs a Name`,
		`"Queues": {"Name": "q"}`:                              `Queues: expected a list`,
		`"Queues": [{"Name": "q"}], "Topics": [{"Name": "Q"}]`: `already in use`,
		`"Queues": [`:                                          `not valid JSON: line 1`,
		`}, {`:                                                 `only one`,
		withRule(`"SqlFilter": {"SqlExpression": "a =="}`):     `Subscriptions["s"].Rules["r"]: There was an error parsing the SQL expression. [Token line=1, column=3`,
		withRule(`"FilterType": "Sql"`):                        `needs an SqlExpression`,
		withRule(`"FilterType": "Correlation"`):                `at least one`,
		withRule(`"FilterType": "Regex"`):                      `FilterType: expected "Sql" or "Correlation"`,
	} {
		l := newLocal(t)
		if _, err := Seed(t.Context(), l, wrap(members)); err == nil || !strings.Contains(err.Error(), want) || l.commands > 0 {
			t.Errorf("%s: %v after %d commands; want %s", members, err, l.commands, want)
		}
	}
	if _, err := Parse([]byte(`{"Queues": [{"Name": "q"}]}`), model.Premium); err == nil {
		t.Error("a file of another shape would give an empty broker")
	}
}

func TestSeedCreatesOnceAndOnlyWarnsOfTheRest(t *testing.T) {
	l := newLocal(t)
	var nodes sync.WaitGroup
	for range 3 {
		nodes.Go(func() {
			if _, err := Seed(t.Context(), l, wrap(sample)); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	if _, err := l.Do(t.Context(), &fsm.DeleteEntity{Entity: l.get(t, "audit").ID}); err != nil {
		t.Fatal(err)
	}
	if report, err := Seed(t.Context(), l, wrap(sample+" /* the same */")); err != nil || len(l.EntityIDs()) != 4 || len(report.Warnings) != 1 {
		t.Fatalf("a restart gave %+v, %v", report, err)
	}
	report, err := Seed(t.Context(), l, wrap(strings.Replace(sample, `: 4,`, `: 5,`, 1)))
	if err != nil || len(l.EntityIDs()) != 5 || l.get(t, "intake").Settings.MaxDeliveryCount != 4 ||
		len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "queue intake: MaxDeliveryCount 4 -> 5") {
		t.Errorf("new content gave %+v, %v", report, err)
	}
}

func TestApplyUpdatesSettingsAndRules(t *testing.T) {
	l := newLocal(t)
	mustApply(t, l, wrap(sample))
	edited := wrap(strings.NewReplacer(
		`"MaxDeliveryCount": 4, "LockDuration": "PT30S", "RetryBackoffMin": "1s", "RetryBackoffMax": "1m"`, `"LockDuration": "2m"`,
		`"Claims"`, `"sb://host/claims"`, `"secret-1"`, `"secret-3"`, `SET big = TRUE`, `SET big = 1`,
		`{"Name": "all"}`, `{"Name": "all", "Rules": [{"Name": "some", "Properties": {"SqlFilter": {"SqlExpression": "a = 1"}}}]}`,
	).Replace(sample))
	before := l.commands
	if report, err := Apply(t.Context(), l, edited, Options{DryRun: true}); err != nil || len(report.Changes) != 5 || l.commands != before {
		t.Errorf("a dry run gave %v, %v", report, err)
	}
	if got, want := mustApply(t, l, edited), []string{
		"update queue intake: LockDuration PT30S -> PT2M, MaxDeliveryCount 4 -> 10",
		"update queue audit: AuthorizationRules [reader:Listen] -> [reader:Listen (new key)]",
		"create rule claims/Subscriptions/all/Rules/some",
		"delete rule claims/Subscriptions/all/Rules/$Default",
		`update rule claims/Subscriptions/large/Rules/sql: Action {"SqlExpression":"SET big = TRUE"} -> {"SqlExpression":"SET big = 1"}`,
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if again := mustApply(t, l, edited); again != nil || l.get(t, "intake").Settings.RetryBackoffMax != message.Minute {
		t.Errorf("a second time: %q", again)
	}
	before = l.commands
	_, err := Apply(t.Context(), l, wrap(`"Queues": [{"Name": "new"}, {"Name": "audit"}, {"Name": "claims"}]`), Options{})
	if err == nil || !strings.Contains(err.Error(), "RequiresSession") || !strings.Contains(err.Error(), "a topic of this name exists") || l.commands != before {
		t.Errorf("changes that are not allowed gave %v", err)
	}
}

func TestWriteRecreatesANamespace(t *testing.T) {
	source, copied := newLocal(t), newLocal(t)
	mustApply(t, source, wrap(sample))
	if _, err := source.Do(t.Context(), &fsm.DeleteRule{Subscription: source.get(t, "claims/subscriptions/all").ID, Name: "$Default"}); err != nil {
		t.Fatal(err)
	}
	var exported bytes.Buffer
	if err := Write(&exported, source.definitions()); err != nil {
		t.Fatal(err)
	}
	mustApply(t, copied, exported.Bytes())
	if got := mustApply(t, copied, wrap(sample)); got != nil {
		t.Errorf("the copy differs: %q", got)
	}
	if rules := copied.Rules(copied.get(t, "claims/subscriptions/all").ID, 0, 9); len(rules) != 1 || rules[0].Kind != filter.False {
		t.Errorf("a subscription that took nothing has %+v", rules)
	}
}

func TestAFileOverAQuotaCreatesNothing(t *testing.T) {
	var subscriptions strings.Builder
	for i := range 2001 {
		fmt.Fprintf(&subscriptions, `{"Name": "s%d"},`, i)
	}
	l := newLocal(t)
	if _, err := Seed(t.Context(), l, wrap(`"Topics": [{"Name": "t", "Subscriptions": [`+subscriptions.String()+`]}]`)); err == nil ||
		!strings.Contains(err.Error(), "2000") || l.commands > 0 {
		t.Errorf("%v after %d commands", err, l.commands)
	}
}
