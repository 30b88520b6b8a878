package policy

// Which checkpoint an attempt resumes from. To go back by accident loses work and
// overwrites the later checkpoints, so where there is doubt the job ends.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	failuresToPassOver = 2
	idleLaunchesToEnd  = 3
)

// Checkpoint is a match of --checkpoint. It is zero if there is none.
type Checkpoint struct {
	Path  string    `json:"path,omitempty"`
	Saved time.Time `json:"saved,omitzero"`
}

func (c Checkpoint) is(other Checkpoint) bool {
	return c.Path == other.Path && c.Saved.Equal(other.Saved)
}

// Resuming is the part of a job's past that also lasts across a requeue. A launch is
// numbered by the requeues before it.
type Resuming struct {
	Looked   bool       `json:"looked"`
	Launch   int        `json:"launch"` // that looked last
	Newest   Checkpoint `json:"newest"` // at that look
	OwnSave  bool       `json:"own_save"`
	IdleFrom int        `json:"idle_from"` // the first launch that has saved nothing since

	From       Checkpoint `json:"from"`     // the last attempt's
	Failures   int        `json:"failures"` // in a row, from it, that saved nothing
	PassedOver Checkpoint `json:"passed_over"`
}

// newestFirst goes by the time, and then by the higher number.
func newestFirst(a, b Checkpoint) int {
	return cmp.Or(b.Saved.Compare(a.Saved), len(b.Path)-len(a.Path), strings.Compare(b.Path, a.Path))
}

// look notes whether something was saved since the last look.
func (s *Resuming) look(r Report) {
	var newest Checkpoint
	if len(r.Matches) > 0 {
		newest = slices.MinFunc(r.Matches, newestFirst)
	}
	switch {
	case s.Looked && newest.is(s.Newest):
	case s.Looked && s.Launch == r.Requeues && newest.Path != "" && !newest.Saved.Before(s.Newest.Saved):
		s.OwnSave, s.IdleFrom, s.Failures = true, r.Requeues+1, 0
	case newest.Path == "" && !s.Looked: // so no launch has saved anything
		s.IdleFrom = 0
	default: // it is there from before, or somebody else has changed the folder
		s.OwnSave, s.IdleFrom, s.Failures = false, r.Requeues, 0
	}
	s.Looked, s.Launch, s.Newest = true, r.Requeues, newest
}

// failed counts an attempt against its checkpoint, unless a node may explain the failure.
func (s *Resuming) failed(nodes judgement) {
	s.Failures++
	if s.From.Path == "" || nodes.bad != nil || nodes.stepBroken || nodes.evidence != nil {
		s.Failures = 0
	}
}

// choose returns the checkpoint for the next attempt, or why there must be none.
func (s *Resuming) choose(r Report) (_ Checkpoint, refusal string) {
	s.look(r)
	usable := slices.DeleteFunc(slices.SortedFunc(slices.Values(r.Matches), newestFirst), s.PassedOver.is)
	if len(usable) == 0 && s.From.Path != "" {
		return Checkpoint{}, "matches nothing to resume from, though the last attempt had " + s.From.Path +
			"; a fresh start could overwrite the run, so check that this node sees that folder"
	} else if len(usable) == 0 {
		return Checkpoint{}, ""
	}
	// Only once, and never back to nothing: the fault may as well be the trainer's.
	if s.Failures >= failuresToPassOver && s.PassedOver.Path == "" && len(usable) > 1 {
		s.PassedOver, s.Failures, usable = usable[0], 0, usable[1:]
	}
	chosen := usable[0]
	if later := numberedLater(chosen, usable); later != "" && !s.OwnSave {
		return Checkpoint{}, fmt.Sprintf("matches %s, and also %s, which is newer though its number is lower, as after a copy that lost the times; "+
			"touch the first to resume from that, or move it away", later, chosen.Path)
	}
	s.From = chosen
	return chosen, ""
}

// numberedLater finds the highest match whose name differs from c's in one integer only, if that is higher.
func numberedLater(c Checkpoint, matches []Checkpoint) (path string) {
	pieces := regexp.MustCompile(`\d+(\.\d+)?|\D+`) // 0.31 is a loss or the like, and no integer
	own, highest := pieces.FindAllString(c.Path, -1), uint64(0)
	for _, m := range matches {
		other := pieces.FindAllString(m.Path, -1)
		i := 0
		for i < min(len(own), len(other))-1 && own[i] == other[i] {
			i++
		}
		if !slices.Equal(own[i+1:], other[i+1:]) {
			continue
		}
		ours, notOurs := strconv.ParseUint(own[i], 10, 64)
		theirs, notTheirs := strconv.ParseUint(other[i], 10, 64)
		if notOurs == nil && notTheirs == nil && theirs > max(ours, highest) {
			path, highest = m.Path, theirs
		}
	}
	return path
}

// whyNoRequeue ends a job that would repeat the same hours for ever.
func (s *Resuming) whyNoRequeue(r Report) string {
	s.look(r)
	if idle := r.Requeues + 1 - s.IdleFrom; idle >= idleLaunchesToEnd {
		return fmt.Sprintf("%d launches in a row have saved no checkpoint (the newest: %s); "+
			"check the pattern, and that the trainer saves on the warning or on --save-signal", idle, cmp.Or(s.Newest.Path, "none"))
	}
	return ""
}
