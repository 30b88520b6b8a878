package supervise

import "time"

const (
	clockTick = time.Second
	// A longer time between two events means that we were not running. No peer gives up sooner.
	suspension = 1900 * time.Millisecond
)

// clock measures the time for which this process has been running, so that no
// limit runs out during a suspension.
type clock struct {
	last time.Time
	now  time.Duration
}

// advance reports whether a suspension has just ended.
func (c *clock) advance() (thawed bool) {
	elapsed := time.Since(c.last)
	c.last = c.last.Add(elapsed)
	thawed = elapsed > suspension
	if thawed {
		elapsed = clockTick
	}
	c.now += elapsed
	return thawed
}
