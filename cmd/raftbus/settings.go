package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/broker/duration"
	"raftbus/broker/entities"
	"raftbus/fsm"
	"raftbus/transport/api"
)

// settingFlags has the flag of each setting. A back-quoted word in the usage names the value.
var settingFlags = map[string]struct{ name, usage string }{
	"LockDuration":                              {"lock-duration", "`DURATION` of a lock, up to 1h"},
	"MaxDeliveryCount":                          {"max-delivery-count", "dead-letter a message after `N` deliveries"},
	"RequiresSession":                           {"requires-session", "deliver in order within each session (fixed at creation)"},
	"DefaultMessageTimeToLive":                  {"ttl", "messages expire after this `DURATION`, or forever"},
	"DeadLetteringOnMessageExpiration":          {"dead-letter-expired", "dead-letter expired messages instead of dropping them"},
	"DeadLetteringOnFilterEvaluationExceptions": {"dead-letter-filter-errors", "dead-letter a message on which a rule fails"},
	"RequiresDuplicateDetection":                {"duplicate-detection", "drop messages whose id was seen before (fixed at creation)"},
	"DuplicateDetectionHistoryTimeWindow":       {"duplicate-window", "`DURATION` for which ids are remembered"},
	"ForwardTo":                                 {"forward-to", "pass messages on to this `ENTITY`; \"\" stops that"},
	"ForwardDeadLetteredMessagesTo":             {"forward-dead-letters-to", "pass dead letters on to this `ENTITY`; \"\" stops that"},
	"MaxSizeInMegabytes":                        {"max-size", "quota in `MEGABYTES`"},
	"MaxMessageSizeInKilobytes":                 {"max-message-size", "largest message in `KILOBYTES`"},
	"AutoDeleteOnIdle":                          {"auto-delete-on-idle", "delete the entity after this `DURATION` without use, or forever"},
	"Status":                                    {"status", "`STATUS`: Active, Disabled, SendDisabled or ReceiveDisabled"},
	"UserMetadata":                              {"user-metadata", "any `TEXT`"},
	"EnableBatchedOperations":                   {"batched-operations", "only stored and reported"},
	"EnablePartitioning":                        {"partitioning", "only stored and reported (fixed at creation)"},
	"EnableExpress":                             {"express", "only stored and reported"},
	"SupportOrdering":                           {"support-ordering", "only stored and reported"},
	"Unmatched":                                 {"unmatched", "`CHOICE` for a message that no subscription matches: drop, dead-letter or reject"},
}

// settingFlag checks its text, and enters it in the settings to send.
type settingFlag struct {
	setting entities.Setting
	into    api.Settings
	isBool  bool
}

func (f *settingFlag) String() string { return "" }

func (f *settingFlag) Type() string {
	if f.isBool {
		return "bool"
	}
	return "string"
}

func (f *settingFlag) Set(text string) error {
	f.into[f.setting.Name] = text
	return f.setting.Parse(new(fsm.Settings), text)
}

// backoffFlag sets two settings at once.
type backoffFlag struct{ into api.Settings }

func (f backoffFlag) String() string { return "" }
func (f backoffFlag) Type() string   { return "string" }

func (f backoffFlag) Set(text string) error {
	if text == "none" || text == "0" {
		text = "0..0"
	}
	least, most, found := strings.Cut(text, "..")
	if !found {
		return errors.New("write MIN..MAX, such as 1s..5m, or none")
	}
	f.into["RetryBackoffMin"], f.into["RetryBackoffMax"] = least, most
	shortest, leastErr := duration.Parse(least)
	longest, mostErr := duration.Parse(most)
	if err := errors.Join(leastErr, mostErr); err != nil || shortest <= longest {
		return err
	}
	return errors.New("MIN must not exceed MAX")
}

// addSettingFlags returns the settings that the user gives, and no others.
func addSettingFlags(command *cobra.Command, kind fsm.Kind) api.Settings {
	given, flags := api.Settings{}, command.Flags()
	for _, setting := range entities.SettingsOf(kind) {
		if text, hasFlag := settingFlags[setting.Name]; hasFlag {
			_, isBool := setting.Value(new(fsm.Settings)).(bool)
			if flag := flags.VarPF(&settingFlag{setting, given, isBool}, text.name, "", text.usage); isBool {
				flag.NoOptDefVal = "true"
			}
		}
	}
	completeFlag(command, "status", completeWords("Active", "Disabled", "SendDisabled", "ReceiveDisabled"))
	if kind == fsm.Topic {
		completeFlag(command, "unmatched", completeWords("drop", "dead-letter", "reject"))
	} else {
		flags.Var(backoffFlag{given}, "retry-backoff", "a failed message waits `MIN..MAX`, doubling each time; none stops that")
	}
	return given
}

// showSetting writes durations for people.
func showSetting(name string, value any) string {
	text := fmt.Sprint(value)
	if isSpan := strings.Contains(settingFlags[name].usage, "DURATION") || strings.HasPrefix(name, "RetryBackoff"); isSpan {
		if parsed, err := duration.Parse(text); err == nil {
			return duration.Short(parsed)
		}
	}
	return text
}
