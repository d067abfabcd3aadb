package memory

import "testing"

func TestSharesLeaveRoomForTwoStates(t *testing.T) {
	var previous Shares
	for limit := Least; limit <= most; limit += limit / 3 {
		s := limit.Shares()
		if s.State < previous.State || s.State <= 0 {
			t.Errorf("limit %d: the state gets %d, and got %d of a smaller limit", limit, s.State, previous.State)
		}
		if 2*s.State+storageBytes > s.Runtime {
			t.Errorf("limit %d: two states of %d do not fit in %d", limit, s.State, s.Runtime)
		}
		previous = s
	}
}

func TestNodeOfOneGibibyteTakesTheLargestMessage(t *testing.T) {
	if s := Limit(1 << 30).Shares(); s.Incoming < 101<<20 {
		t.Errorf("incoming messages get %d bytes", s.Incoming)
	}
}

func TestFlag(t *testing.T) {
	for text, want := range map[string]Limit{"536870912": 512 << 20, "512MiB": 512 << 20, "2Gi": 2 << 30, "1GB": 1e9,
		"": 0, "0": 0, "512": 0, "-1": 0, "lots": 0, "9EiB": 0} {
		var got Limit
		if err := got.Set(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gives %d and %v, want %d", text, got, err, want)
		}
	}
}
