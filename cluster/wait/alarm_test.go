package wait

import (
	"testing"
	"time"
)

func TestAnAlarmRingsOnceTheSpanLastSetHasPassed(t *testing.T) {
	alarm, err := NewAlarm()
	if err != nil {
		t.Fatal(err)
	}
	defer alarm.Close()
	const span = 300 * time.Microsecond
	for range 3 {
		alarm.Set(time.Hour)
		alarm.Set(0)
		alarm.Set(time.Hour)
		started := time.Now()
		alarm.Set(span)
		if <-alarm.Rung; time.Since(started) < span {
			t.Fatalf("it rang after %v", time.Since(started))
		}
	}
}
