package agent

// The launch's folder under --log-dir: the .latest link, and events.jsonl.

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/workers"
	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/waiting"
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
