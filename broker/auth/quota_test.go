package auth

import (
	"testing"
	"time"

	"raftbus/fsm/model"
)

func TestAMeterAdmitsItsRateAndOneSecondMore(t *testing.T) {
	for _, batch := range []int64{1, 7, 250} {
		m := meter{quota: model.Quota{MessagesPerSecond: 100}}
		start, admitted := time.Unix(1_000, 0), int64(0)
		for passed := time.Duration(0); passed < 10*time.Second; passed += time.Millisecond {
			if m.admit(start.Add(passed), batch, 1<<20) == nil {
				admitted += batch
			}
		}
		if admitted < 1000 || admitted > 1100+batch {
			t.Errorf("batches of %d: %d messages were admitted in 10 s at 100 a second", batch, admitted)
		}
	}
}

func TestASendWithoutAQuotaAllocatesNothing(t *testing.T) {
	credentials := newCredentials(t, new(lateState), func() {})
	if err := credentials.AddKey(t.Context(), "app", "first"); err != nil {
		t.Fatal(err)
	}
	if allocations := testing.AllocsPerRun(100, func() { _ = credentials.AdmitSend(1, 1) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
