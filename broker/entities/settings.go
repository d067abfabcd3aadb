package entities

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"raftbus/broker"
	"raftbus/broker/duration"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// Setting is one field of fsm.Settings, as text under its Service Bus name.
type Setting struct {
	Name string
	// Extension marks a setting that only raftbus has.
	Extension bool

	kinds []fsm.Kind
	field func(*fsm.Settings) any
}

var (
	everyKind = []fsm.Kind{fsm.Queue, fsm.Topic, fsm.Subscription}
	sendable  = []fsm.Kind{fsm.Queue, fsm.Topic}
	readable  = []fsm.Kind{fsm.Queue, fsm.Subscription}
)

var allSettings = []Setting{
	{Name: "LockDuration", kinds: readable, field: func(s *fsm.Settings) any { return &s.LockDuration }},
	{Name: "MaxDeliveryCount", kinds: readable, field: func(s *fsm.Settings) any { return &s.MaxDeliveryCount }},
	{Name: "RequiresSession", kinds: readable, field: func(s *fsm.Settings) any { return &s.RequiresSession }},
	{Name: "DefaultMessageTimeToLive", kinds: everyKind, field: func(s *fsm.Settings) any { return &s.DefaultMessageTimeToLive }},
	{Name: "DeadLetteringOnMessageExpiration", kinds: readable, field: func(s *fsm.Settings) any { return &s.DeadLetteringOnMessageExpiration }},
	{Name: "DeadLetteringOnFilterEvaluationExceptions", kinds: []fsm.Kind{fsm.Subscription},
		field: func(s *fsm.Settings) any { return &s.DeadLetteringOnFilterEvaluationExceptions }},
	{Name: "RequiresDuplicateDetection", kinds: sendable, field: func(s *fsm.Settings) any { return &s.RequiresDuplicateDetection }},
	{Name: "DuplicateDetectionHistoryTimeWindow", kinds: sendable, field: func(s *fsm.Settings) any { return &s.DuplicateDetectionHistoryTimeWindow }},
	{Name: "ForwardTo", kinds: readable, field: func(s *fsm.Settings) any { return &s.ForwardTo }},
	{Name: "ForwardDeadLetteredMessagesTo", kinds: readable, field: func(s *fsm.Settings) any { return &s.ForwardDeadLetteredMessagesTo }},
	{Name: "MaxSizeInMegabytes", kinds: sendable, field: func(s *fsm.Settings) any { return &s.MaxSizeInMegabytes }},
	{Name: "MaxMessageSizeInKilobytes", kinds: sendable, field: func(s *fsm.Settings) any { return &s.MaxMessageSizeInKilobytes }},
	{Name: "AutoDeleteOnIdle", kinds: everyKind, field: func(s *fsm.Settings) any { return &s.AutoDeleteOnIdle }},
	{Name: "Status", kinds: everyKind, field: func(s *fsm.Settings) any { return &s.Status }},
	{Name: "UserMetadata", kinds: everyKind, field: func(s *fsm.Settings) any { return &s.UserMetadata }},
	{Name: "EnableBatchedOperations", kinds: everyKind, field: func(s *fsm.Settings) any { return &s.EnableBatchedOperations }},
	{Name: "EnablePartitioning", kinds: sendable, field: func(s *fsm.Settings) any { return &s.EnablePartitioning }},
	{Name: "EnableExpress", kinds: sendable, field: func(s *fsm.Settings) any { return &s.EnableExpress }},
	{Name: "SupportOrdering", kinds: sendable, field: func(s *fsm.Settings) any { return &s.SupportOrdering }},
	{Name: "RetryBackoffMin", Extension: true, kinds: readable, field: func(s *fsm.Settings) any { return &s.RetryBackoffMin }},
	{Name: "RetryBackoffMax", Extension: true, kinds: readable, field: func(s *fsm.Settings) any { return &s.RetryBackoffMax }},
	{Name: "Unmatched", Extension: true, kinds: []fsm.Kind{fsm.Topic}, field: func(s *fsm.Settings) any { return &s.Unmatched }},
}

var settingsByKind = func() (lists [fsm.Subscription + 1][]Setting) {
	for _, setting := range allSettings {
		for _, kind := range setting.kinds {
			lists[kind] = append(lists[kind], setting)
		}
	}
	return lists
}()

// SettingsOf lists what an entity of this kind has, apart from its access rules. The caller must not change the list.
func SettingsOf(kind fsm.Kind) []Setting { return settingsByKind[kind] }

// Parse stores text in the setting's field. It checks the type, and fsm checks the range.
func (s Setting) Parse(into *fsm.Settings, text string) (err error) {
	trimmed := strings.TrimSpace(text)
	switch field := s.field(into).(type) {
	case *string:
		*field = text
	case *bool:
		*field, err = parseBool(trimmed)
	case *int32:
		*field, err = parseWhole[int32](trimmed)
	case *int64:
		*field, err = parseWhole[int64](trimmed)
	case *message.Duration:
		*field, err = duration.Parse(trimmed)
	case *fsm.Status:
		*field, err = parseChoice(trimmed, fsm.ReceiveDisabled)
	case *fsm.Unmatched:
		*field, err = parseChoice(trimmed, fsm.RejectUnmatched)
	}
	return err
}

// Text is the setting's value as Parse reads it, with durations in ISO 8601.
func (s Setting) Text(from *fsm.Settings) string { return fmt.Sprint(s.Value(from)) }

// Value is the setting as JSON holds it: a string, a bool or an integer.
func (s Setting) Value(from *fsm.Settings) any {
	switch field := s.field(from).(type) {
	case *string:
		return *field
	case *bool:
		return *field
	case *int32:
		return *field
	case *int64:
		return *field
	case *message.Duration:
		return duration.ISO(*field)
	default:
		return fmt.Sprint(field)
	}
}

func parseBool(text string) (bool, error) {
	truth, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%.100q is not true or false", text)
	}
	return truth, nil
}

// parseWhole takes 10.0 and 1e1 too, as some tools write them.
func parseWhole[T int32 | int64](text string) (T, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || float64(T(number)) != number {
		return 0, fmt.Errorf("%.100q is not a whole number, or is too large", text)
	}
	return T(number), nil
}

func parseChoice[T interface {
	~uint8
	fmt.Stringer
}](text string, last T) (T, error) {
	var names []string
	for choice := range last + 1 {
		if strings.EqualFold(choice.String(), text) {
			return choice, nil
		}
		names = append(names, choice.String())
	}
	return 0, fmt.Errorf("%.100q is not one of %s", text, strings.Join(names, ", "))
}

// ParseRight reads Send, Listen or Manage.
func ParseRight(text string) (fsm.Rights, error) {
	for _, right := range []fsm.Rights{fsm.SendRight, fsm.ListenRight, fsm.ManageRight} {
		if strings.EqualFold(right.Names()[0], strings.TrimSpace(text)) {
			return right, nil
		}
	}
	return 0, fmt.Errorf("%.100q is not one of Send, Listen, Manage", text)
}

// FillKeys returns the rules with each missing key taken from the previous rule of that name, or else newly made.
func FillKeys(rules, previous []fsm.AccessRule) []fsm.AccessRule {
	rules = slices.Clone(rules)
	for i := range rules {
		var before fsm.AccessRule
		if at := fsm.FindAccessRule(previous, rules[i].Name); at >= 0 {
			before = previous[at]
		}
		rules[i].PrimaryKey = cmp.Or(rules[i].PrimaryKey, before.PrimaryKey, broker.NewKey())
		rules[i].SecondaryKey = cmp.Or(rules[i].SecondaryKey, before.SecondaryKey, broker.NewKey())
	}
	return rules
}
