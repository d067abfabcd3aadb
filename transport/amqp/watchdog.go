package amqp

import "time"

// watchdog closes a connection that does not authenticate in time, or that falls silent.
type watchdog struct {
	conn                  *Conn
	guestTimer, idleTimer *time.Timer
	silentPeriods         int
}

func (w *watchdog) start() {
	limits := &w.conn.server.limits
	w.guestTimer = w.conn.After(limits.TimeToAuthenticate, w.dropGuest)
	w.idleTimer = w.conn.After(limits.IdleTimeout, w.checkIdle)
}

func (w *watchdog) stop() {
	w.guestTimer.Stop()
	w.idleTimer.Stop()
}

func (w *watchdog) heard() { w.silentPeriods = 0 }

func (w *watchdog) dropGuest() {
	if c := w.conn; !c.account.Trusted() {
		c.Close(Errorf(UnauthorizedAccess, "The connection did not authenticate within the limit of %v.", c.server.limits.TimeToAuthenticate))
	}
}

func (w *watchdog) checkIdle() {
	timeout := w.conn.server.limits.IdleTimeout
	w.silentPeriods++
	if w.silentPeriods > 2 {
		w.conn.Close(Errorf(ConnectionForced, "The connection was silent for longer than the idle limit of %v.", timeout))
		return
	}
	w.idleTimer.Reset(timeout)
}
