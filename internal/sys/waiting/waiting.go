// Package waiting puts a deadline on work that cannot be interrupted, such as a
// read from a FIFO or from a launcher's socket, and tells of a long wait for it.
package waiting

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// FirstReport is how long a wait goes unmentioned. Further reports come each minute.
const FirstReport = 10 * time.Second

// Limit is a deadline that several waits may share.
type Limit struct {
	ctx     context.Context
	Began   time.Time
	Timeout time.Duration
	report  func(string)
}

// NewLimit starts the clock. Ending ctx ends any wait, with the context's cause.
func NewLimit(ctx context.Context, timeout time.Duration, report func(string)) Limit {
	return Limit{ctx, time.Now(), timeout, report}
}

// With returns the same deadline, for waits that something else interrupts or tells of.
func (l Limit) With(ctx context.Context, report func(string)) Limit {
	l.ctx, l.report = ctx, report
	return l
}

// Deadline is when the time is up.
func (l Limit) Deadline() time.Time { return l.Began.Add(l.Timeout) }

// Timeout is the error of a wait whose time is up.
type Timeout struct {
	After time.Duration
	What  string
}

func (t *Timeout) Error() string { return fmt.Sprintf("timed out after %s: %s", t.After, t.What) }

// For runs work, and abandons it at the limit. what says what is waited for.
func For[T any](l Limit, what string, work func(context.Context) (T, error)) (T, error) {
	return Steps(l, func(ctx context.Context, doing func(string)) (T, error) {
		doing(what)
		return work(ctx)
	})
}

// Steps is For, where the work says what it waits for as it goes. While that is "", the wait goes unmentioned.
func Steps[T any](l Limit, work func(ctx context.Context, doing func(what string)) (T, error)) (T, error) {
	var what atomic.Value
	what.Store("")
	ctx, cancel := context.WithDeadline(l.ctx, l.Deadline())
	defer cancel()
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work(ctx, func(text string) { what.Store(text) })
		done <- err
	}()
	for pause, waited := FirstReport, FirstReport; ; pause, waited = time.Minute, waited+time.Minute {
		select {
		case err := <-done:
			if err == nil || ctx.Err() == nil {
				return result, err
			}
		case <-time.After(pause):
			if what.Load() != "" {
				l.report(fmt.Sprintf("still waiting after %s: %s", waited, what.Load()))
			}
		case <-ctx.Done():
			return none, cmp.Or[error](context.Cause(l.ctx), &Timeout{l.Timeout, cmp.Or(what.Load().(string), "the machine is too slow")})
		}
	}
}

// Sleep returns false, and early, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Within is For, for a short wait that nothing interrupts or reports.
func Within[T any](limit time.Duration, work func() (T, error)) (T, error) {
	quiet := NewLimit(context.Background(), limit, func(string) {})
	return For(quiet, "it does not answer", func(context.Context) (T, error) { return work() })
}
