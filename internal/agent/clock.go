package agent

import "time"

const (
	clockTick = time.Second
	// A longer time between two events means that we were not running.
	suspension = 3 * clockTick
)

// clock measures the time for which this process has been running, so that no
// limit runs out during a suspension.
type clock struct {
	last time.Time
	now  time.Duration
}

// advance returns the length of the suspension that has just ended, if one has.
func (c *clock) advance() (gap time.Duration) {
	elapsed := time.Since(c.last)
	c.last = c.last.Add(elapsed)
	if elapsed > suspension {
		gap, elapsed = elapsed, clockTick
	}
	c.now += elapsed
	return gap
}
