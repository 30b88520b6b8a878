// Package waiting puts a deadline on work that cannot be interrupted, such as a
// read from a FIFO or from a launcher's socket, and tells of a long wait for it.
package waiting

import (
	"context"
	"fmt"
	"time"
)

// FirstReport is how long a wait goes unmentioned. Further reports come each minute.
const FirstReport = 10 * time.Second

// Limit is a deadline that several waits may share.
type Limit struct {
	ctx     context.Context
	began   time.Time
	timeout time.Duration
	report  func(string)
}

// NewLimit starts the clock. Ending ctx ends any wait, with the context's cause.
func NewLimit(ctx context.Context, timeout time.Duration, report func(string)) Limit {
	return Limit{ctx, time.Now(), timeout, report}
}

// Deadline is when the time is up.
func (l Limit) Deadline() time.Time { return l.began.Add(l.timeout) }

// Timeout is the error of a wait whose time is up.
type Timeout struct {
	After time.Duration
	What  string
}

func (t *Timeout) Error() string { return fmt.Sprintf("timed out after %s: %s", t.After, t.What) }

// For runs work, and abandons it at the limit. what says what is waited for.
func For[T any](l Limit, what string, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithDeadlineCause(l.ctx, l.Deadline(), &Timeout{l.timeout, what})
	defer cancel()
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work(ctx)
		done <- err
	}()
	for pause, waited := FirstReport, FirstReport; ; pause, waited = time.Minute, waited+time.Minute {
		select {
		case err := <-done:
			if err == nil || ctx.Err() == nil {
				return result, err
			}
		case <-time.After(pause):
			l.report(fmt.Sprintf("still waiting after %s: %s", waited, what))
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
	}
}
