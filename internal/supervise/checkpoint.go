package supervise

// The search for checkpoints, and what a requeued job remembers of them. Package
// policy chooses among them. None is ever opened, moved or removed.

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/glob"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxMatches keeps their list within one message.
const maxMatches = 100_000

func findCheckpoints(s *spec.Spec, p spec.Placement) (found []policy.Checkpoint, _ error) {
	pattern, err := s.CheckpointPattern(p)
	if err != nil {
		return nil, err
	}
	matches, err := glob.Find(pattern)
	if len(matches) > maxMatches {
		return nil, fmt.Errorf("matches more than %d files; match one file in each checkpoint", maxMatches)
	}
	for _, m := range matches {
		if !utf8.ValidString(m.Path) { // JSON would change its bytes on the way to the other nodes
			return nil, fmt.Errorf("matches %q, which is not UTF-8; rename it", m.Path)
		}
		if !config.IsCopy(m.Path) {
			found = append(found, policy.Checkpoint{Path: m.Path, Saved: m.ModTime().UTC()})
		}
	}
	return found, err
}

// FirstCheckpoint returns the path that a launch would begin with, for --dry-run.
func FirstCheckpoint(s *spec.Spec, p spec.Placement) (string, error) {
	matches, err := findCheckpoints(s, p)
	if err != nil {
		return "", err
	}
	d, _ := policy.Next(policy.Rules{}, policy.Past{}, policy.Report{Outcome: policy.Searched, Matches: matches})
	if d.Refusal != "" {
		return "", errors.New(d.Refusal)
	}
	return d.Resume.Path, nil
}

// review searches once more before a requeue, which must not wait long for a file server.
func (l *loop) review() {
	matches, err := waiting.Within(control.Patience, func() ([]policy.Checkpoint, error) { return findCheckpoints(l.spec, l.Placement) })
	l.answers <- control.Reviewed{Matches: matches, OK: err == nil}
}

func (l *loop) requeue(a control.Requeue) {
	note := ""
	if r := a.Remember; r != nil {
		_, err := waiting.Within(control.Patience, func() (bool, error) {
			return true, atomicfile.Replace(l.memoryFile(), []byte(words.JSON(r)))
		})
		if err != nil {
			note = "\n  the next launch cannot be told what this one has saved (" + err.Error() + "); give --log-dir a folder that can be written"
		}
		if !r.Newest.Saved.After(time.Now().Add(-a.Warned)) {
			note += "\n  no new checkpoint was saved after the warning (the newest: " + cmp.Or(r.Newest.Path, "none") + "); " +
				"check that the trainer saves on that signal, or on --save-signal"
		}
	}
	done, text := slurm.Own().Requeue(a.AfterTERM)
	l.answers <- control.Requeued{Done: done, Text: text + note}
}

// memoryFile is in --log-dir, or else in the working directory. A job may have several steps, each with a pattern of its own.
func (s *Session) memoryFile() string {
	sum := sha256.Sum256([]byte(s.Checkpoint))
	return filepath.Join(s.LogDir, fmt.Sprintf(".rankshim-job-%s-%x.json", slurm.Own().ID, sum[:4]))
}

func (s *Session) remembers() bool {
	return s.Requeue && s.Checkpoint != "" && slurm.Own().Requeues > 0
}

// recall returns what the job's last launch left, if there was one.
func (s *Session) recall() (r policy.Resuming) {
	if s.remembers() {
		text, _ := waiting.Within(control.Patience, func() ([]byte, error) { return os.ReadFile(s.memoryFile()) })
		_ = json.Unmarshal(text, &r) // without it, the job starts as a first launch does
	}
	return r
}

// forget is for a job that is over. After a signal, Slurm or the trainer may yet requeue it.
func (s *Session) forget(end control.Finish) {
	if s.remembers() && end.Relaunch == nil && !end.Requeueing && control.SignalOf(end.Status) == 0 {
		_, _ = waiting.Within(control.Patience, func() (bool, error) { return true, os.Remove(s.memoryFile()) })
	}
}
