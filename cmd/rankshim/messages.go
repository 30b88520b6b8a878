package main

// Messages go to stderr, in one write each. What concerns the whole job is said
// once: by the meeting's host if there is one, else by a few ranks.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/proc"
	"github.com/rankshim/rankshim/rendezvous"
)

func say(text string) { _, _ = os.Stderr.WriteString("rankshim: " + text + "\n") }

func output(text string) error {
	_, err := os.Stdout.WriteString(text)
	return err
}

func asJSON[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // our types always encode
	return text.String()
}

// asFailure gives any error its exit status.
func asFailure(err error) *rendezvous.Failure {
	f := rendezvous.Failure{Reason: err.Error()}
	if inner := (*rendezvous.Failure)(nil); errors.As(err, &inner) {
		f.Status, f.Reported, f.Common = inner.Status, inner.Reported, inner.Common
	} else if inner := (*proc.Error)(nil); errors.As(err, &inner) {
		f.Status = inner.Status
	}
	f.Status = cmp.Or(f.Status, proc.StatusOwn)
	return &f
}

// fail says why, unless the job has been told, and returns the exit status.
func fail(err error) int {
	f := asFailure(err)
	if !f.Reported {
		say(f.Reason)
	}
	return f.Status
}

func (j *job) warn(text string) {
	if !j.quiet {
		say("warning: " + text)
	}
}

// heed prints a job's warnings, or under --strict makes them its failure.
func (j *job) heed(warnings []string) error {
	if j.strict && len(warnings) > 0 {
		return errors.New("stopped by --strict: " + strings.Join(warnings, "; also: "))
	}
	for _, text := range warnings {
		j.warn(text)
	}
	return nil
}

func (j *job) trace(format string, args ...any) {
	if j.verbose {
		say(fmt.Sprintf("rank %d on %s: ", j.id.Rank, j.id.Node) + fmt.Sprintf(format, args...))
	}
}

// separateLogs is true where no launcher gathers the ranks' output.
func (j *job) separateLogs() bool {
	return j.id.Launcher == "env" || j.id.Launcher == "kubeflow" || j.id.Launcher == byFlags
}

// speaks chooses, with no meeting, a few ranks to say what all have found. They
// are spread out, because any one of them may be among the missing.
func (j *job) speaks() bool {
	if j.separateLogs() || j.id.Size <= 32 && j.id.LocalRank >= 0 {
		return j.id.LocalRank <= 0
	}
	return bits.OnesCount(uint(j.id.Rank)) <= 1 || j.id.Rank == j.id.Size-1
}

// leaveToAFew is for an error that every rank finds by itself.
func (j *job) leaveToAFew(err error) error {
	f := asFailure(err)
	if !j.speaks() {
		f.Reported = true
		leaveToOthers()
	}
	return f
}

// leaveToOthers keeps this rank quiet. It lingers, because mpirun would kill
// the speakers at its exit.
func leaveToOthers() { time.Sleep(time.Second) }
