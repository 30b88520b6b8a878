package supervise

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/history"
	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// The launch's folder under --log-dir: the .latest link, events.jsonl, the verdicts and the config.

// openRecord is for every task, since the folder may be on each node's own disk.
func (s *Session) openRecord(coordinates bool) {
	s.recording = s.LogDir != ""
	if !s.recording {
		return
	}
	dir := s.RunDir(s.runID)
	// Before any trainer starts, since it may write there. If it fails, so do the logs, and they say why.
	_, _ = waiting.Within(control.Patience, func() (bool, error) {
		if err := os.MkdirAll(dir, 0o777); err != nil || !coordinates {
			return false, err
		}
		return true, atomicfile.Symlink(filepath.Base(dir), filepath.Join(filepath.Dir(dir), ".latest"))
	})
	if coordinates {
		job := slurm.Own()
		s.record(control.Record{
			Event: "launch", Format: history.Format, Command: s.Argv, Job: job.ID, Element: job.Element, Requeues: job.Requeues,
		})
	}
}

func (s *Session) record(r control.Record) {
	if !s.recording {
		return
	}
	line, _ := json.Marshal(history.Line{Time: time.Now().UTC().Truncate(time.Millisecond), Record: r})
	s.parent.Append(filepath.Join(s.RunDir(s.runID), "events.jsonl"), append(line, '\n'))
}

// keepConfig saves what the launch ran with. Only the user may read it, since it may hold secrets.
func (s *Session) keepConfig(c *config.Result) {
	keep := func(name string, data []byte) {
		s.parent.Write("config", filepath.Join(s.RunDir(s.runID), name), func(path string) error { return atomicfile.Replace(path, data) })
	}
	if !s.recording || s.ID.Rank != 0 || c.File == "" && c.Overrides == nil {
		return
	}
	keep("overrides.json", []byte(words.JSON(append([]config.Override{}, c.Overrides...))))
	if c.File != "" {
		keep(filepath.Join("config", filepath.Base(c.File)), c.Content)
	}
}

// save writes nothing once the job has its last verdict, whoever wrote that.
func (l *loop) save(a control.Save) {
	if !l.recording {
		l.queue = append(l.queue, control.Saved{Save: a})
		return
	}
	l.parent.Write("verdict", filepath.Join(l.spec.LogFolder(l.runID, a.Attempt.Runner), "verdict.json"), func(path string) error {
		if _, err := os.Stat(path); err != nil && a.Verdict.Restart {
			path = filepath.Join(filepath.Dir(path), fmt.Sprintf("verdict.attempt%d.json", a.Attempt.Restart))
		}
		write := atomicfile.Create
		if a.Amends {
			write = atomicfile.Replace
		}
		err := write(path, []byte(words.JSON(a.Verdict)))
		taken := errors.Is(err, fs.ErrExist)
		l.answers <- control.Saved{Save: a, Taken: taken}
		if taken {
			return nil
		}
		return err
	})
}
