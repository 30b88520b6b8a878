package agent

// The launch's folder under --log-dir: the .latest link, and events.jsonl.

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// makeRunDir is done by every task, since the folder may be on each node's own disk.
func makeRunDir(dir string, link bool) {
	if dir == "" {
		return
	}
	limit := waiting.NewLimit(context.Background(), control.Patience, func(string) {})
	// If it fails, so do the logs, and they say why.
	_, _ = waiting.For(limit, "", func(context.Context) (bool, error) {
		if err := os.MkdirAll(dir, 0o777); err != nil || !link {
			return false, err
		}
		return true, atomicfile.Symlink(filepath.Base(dir), filepath.Join(filepath.Dir(dir), ".latest"))
	})
}

func record(out *workers.Output, runDir string, r control.Record) {
	if runDir == "" {
		return
	}
	line, _ := json.Marshal(struct {
		Time time.Time `json:"time"`
		control.Record
	}{time.Now().UTC().Truncate(time.Millisecond), r})
	out.Append(filepath.Join(runDir, "events.jsonl"), append(line, '\n'))
}

// keepConfig saves what the launch ran with. Only the user may read it, since it may hold secrets.
func (l *loop) keepConfig() {
	dir, c := l.runDir(), l.spec.Config
	if dir == "" || l.spec.ID.Rank != 0 || c.File == "" && c.Overrides == nil {
		return
	}
	l.out.Write(func() []control.Event {
		err := atomicfile.Replace(filepath.Join(dir, "overrides.json"), []byte(words.JSON(append([]config.Override{}, c.Overrides...))))
		if err == nil && c.File != "" {
			_ = os.Mkdir(filepath.Join(dir, "config"), 0o777) // the write tells
			err = atomicfile.Replace(filepath.Join(dir, "config", filepath.Base(c.File)), c.Content)
		}
		if err != nil {
			return []control.Event{control.Warned{Topic: "config", Text: "the config is not saved: " + err.Error()}}
		}
		return nil
	})
}
