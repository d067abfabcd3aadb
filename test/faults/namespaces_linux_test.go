//go:build long || namespaces

package faults

import (
	"cmp"
	"testing"
)

func tenantPlan(t *testing.T, seed uint64, count int, names ...string) plan {
	return plan{
		program: program(t), logStore: logStores[seed%2], seed: seed, schedule: dealFrom(tenantFaults, seed, count, names...),
		messages: 1000, voters: 5, namespaces: 2,
	}
}

// promotedTenantsPlan has the faults of regions that act on all namespaces at once.
func promotedTenantsPlan(t *testing.T, seed uint64, count int) plan {
	p := regionPlan(t, seed, count, chosen("interrupted-promotion", "forced-promotion", "planned-promotion")...)
	p.namespaces = 2
	return p
}

func TestNamespaces(t *testing.T) {
	t.Parallel()
	t.Log(expectClean(t, tenantPlan(t, *seedFlag, cmp.Or(*faultsFlag, 4), chosen("create-namespace", "move-namespace", "lose-node", "default-without-quorum")...)))
}

func TestPromotedNamespaces(t *testing.T) {
	t.Parallel()
	t.Log(expectClean(t, promotedTenantsPlan(t, *seedFlag, cmp.Or(*faultsFlag, 3))))
}
