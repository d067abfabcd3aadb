package main

import (
	"cmp"
	"fmt"
	"math"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"raftbus/transport/api"
)

func newQuotaCommand() *cobra.Command {
	parent := &cobra.Command{Use: "quota", Short: "Limit the connections and sends of a key or principal"}
	flags := addClientFlags(parent)
	parent.AddCommand(newQuotaSetCommand(flags), newQuotaListCommand(flags), newQuotaDeleteCommand(flags))
	return parent
}

// onQuota makes a command whose flags name the holder of a quota.
func onQuota(flags *clientFlags, verb, short string, quota *api.Quota, work func(*invocation) error) *cobra.Command {
	command := &cobra.Command{Use: verb, Short: short, Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions, RunE: flags.run(work)}
	command.Flags().StringVar(&quota.Key, "key", "", "the `NAME` of a key, or ENTITY/NAME")
	command.Flags().StringVar(&quota.Issuer, "issuer", "", "the `NAME` of the principal's issuer")
	command.Flags().StringVar(&quota.Principal, "principal", "", "the principal's `ID`")
	command.MarkFlagsOneRequired("key", "principal")
	command.MarkFlagsMutuallyExclusive("key", "principal")
	command.MarkFlagsRequiredTogether("issuer", "principal")
	completeFlag(command, "issuer", flags.completing(issuerNames))
	return command
}

func newQuotaSetCommand(flags *clientFlags) *cobra.Command {
	var quota api.Quota
	var bytes string
	command := onQuota(flags, "set", "Replace a quota. Each node counts by itself, and what is left out has no limit", &quota, func(v *invocation) error {
		size, err := humanize.ParseBytes(cmp.Or(bytes, "0"))
		if err != nil || size > math.MaxInt64 {
			return wrongCallf("--bytes-per-second must be a size such as 10MiB, not %q", bytes)
		}
		if quota.BytesPerSecond = int64(size); max(quota.Connections, quota.MessagesPerSecond, quota.BytesPerSecond) <= 0 {
			return wrongCallf("give --connections, --messages-per-second or --bytes-per-second, above 0")
		}
		if err := v.call(http.MethodPut, "quota", quota, nil); err != nil {
			return err
		}
		return v.show(quota, quotaRows(quota))
	})
	command.Flags().Int64Var(&quota.Connections, "connections", 0, "the most AMQP connections to one node")
	command.Flags().Int64Var(&quota.MessagesPerSecond, "messages-per-second", 0, "the most messages sent through one node")
	command.Flags().StringVar(&bytes, "bytes-per-second", "", "the most that is sent through one node, as a `SIZE` such as 10MiB")
	return command
}

func newQuotaDeleteCommand(flags *clientFlags) *cobra.Command {
	var quota api.Quota
	return onQuota(flags, "delete", "Lift a quota", &quota, func(v *invocation) error {
		if err := v.call(http.MethodPut, "quota", quota, nil); err != nil {
			return err
		}
		return v.done(quota, "Deleted the quota of %s.", quota.Key+quota.Principal)
	})
}

func newQuotaListCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the quotas", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: flags.run(func(v *invocation) error {
			var found api.QuotaList
			if err := v.call(http.MethodGet, "quotas", nil, &found); err != nil {
				return err
			}
			return v.show(found.Quotas, quotaRows(found.Quotas...))
		}),
	}
}

func quotaRows(quotas ...api.Quota) [][]string {
	limit := func(most int64) string {
		if most == 0 {
			return "-"
		}
		return fmt.Sprint(most)
	}
	rows := [][]string{{"ISSUER", "KEY OR PRINCIPAL", "CONNECTIONS", "MESSAGES/S", "BYTES/S"}}
	for _, q := range quotas {
		rows = append(rows, []string{cmp.Or(q.Issuer, "-"), q.Key + q.Principal, limit(q.Connections), limit(q.MessagesPerSecond), limit(q.BytesPerSecond)})
	}
	return rows
}
