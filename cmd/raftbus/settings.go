package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/broker/duration"
	"raftbus/broker/entities"
	"raftbus/fsm/model"
	"raftbus/transport/api"
)

// placeholders name a flag's value in the usage. pflag shows none for "bool".
var placeholders = map[entities.Type]string{
	entities.Boolean: "bool", entities.Integer: "N", entities.Duration: "DURATION", entities.Choice: "CHOICE", entities.Text: "TEXT",
}

// settingFlag checks its text, and enters it in the settings to send.
type settingFlag struct {
	setting entities.Setting
	into    api.Settings
}

func (f *settingFlag) String() string { return "" }

func (f *settingFlag) Type() string { return placeholders[f.setting.Type()] }

func (f *settingFlag) Set(text string) error {
	f.into[f.setting.Name] = text
	return f.setting.Parse(new(model.Settings), text)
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
func addSettingFlags(command *cobra.Command, kind model.Kind) api.Settings {
	given, flags := api.Settings{}, command.Flags()
	for _, setting := range entities.SettingsOf(kind) {
		if setting.Flag == "" {
			continue
		}
		flag := flags.VarPF(&settingFlag{setting, given}, setting.Flag, "", setting.Help)
		switch setting.Type() {
		case entities.Boolean:
			flag.NoOptDefVal = "true"
		case entities.Choice:
			flag.Usage += ": " + strings.Join(setting.Choices(kind), ", ")
			completeFlag(command, setting.Flag, completeWords(setting.Choices(kind)...))
		}
		if setting.Fixed {
			flag.Usage += " (fixed at creation)"
		}
	}
	if kind != model.Topic {
		flags.Var(backoffFlag{given}, "retry-backoff", "a failed message waits `MIN..MAX`, doubling each time; none stops that")
	}
	return given
}

// showSetting writes durations for people.
func showSetting(setting entities.Setting, value any) string {
	text := fmt.Sprint(value)
	if setting.Type() == entities.Duration {
		if parsed, err := duration.Parse(text); err == nil && parsed == 0 && setting.NoneIsZero {
			return "none"
		} else if err == nil {
			return duration.Short(parsed)
		}
	}
	return text
}
