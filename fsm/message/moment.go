package message

import "time"

const nanosecondsPerTick = 100

// DateTimeOffsetValue makes a DateTimeOffset, to the tick.
func DateTimeOffsetValue(moment time.Time) Value {
	return IntValue(DateTimeOffset, TimeOf(moment).Ticks()+int64(moment.Nanosecond())%int64(time.Millisecond)/nanosecondsPerTick)
}

// Moment reads a Timestamp, or a DateTimeOffset to the tick, in UTC.
func (v Value) Moment() time.Time {
	if v.Kind == Timestamp {
		return Time(v.Int()).Std()
	}
	return (TimeOfTicks(0) + Time(v.Int()/TicksPerMillisecond)).Std().Add(time.Duration(v.Int() % TicksPerMillisecond * nanosecondsPerTick))
}

// InCalendar reports whether a Timestamp or DateTimeOffset is in the years 1 to 9999, which RFC 3339 and every SDK can hold.
func (v Value) InCalendar() bool {
	year := v.Moment().Year()
	return 1 <= year && year <= 9999
}
