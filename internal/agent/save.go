package agent

// The verdict's file. If two tasks write one, the first is kept.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func (l *loop) save(a control.Save) {
	folder := l.spec.LogFolder(l.Placement.RunID, a.Attempt.Runner)
	if folder == "" || l.out == nil {
		l.queue = append(l.queue, control.Saved{Result: control.Unsaved})
		return
	}
	name := "verdict.json"
	if a.Verdict.Restart {
		name = fmt.Sprintf("verdict.attempt%d.json", a.Attempt.Restart)
	}
	l.out.Write(func() []control.Event {
		_ = os.MkdirAll(folder, 0o777) // if it fails, so does the write
		err := atomicfile.Create(filepath.Join(folder, name), []byte(words.JSON(a.Verdict)))
		switch {
		case err == nil:
			return []control.Event{control.Saved{Result: control.Written}}
		case errors.Is(err, fs.ErrExist):
			return []control.Event{control.Saved{Result: control.Taken}}
		}
		return []control.Event{control.Warned{Topic: "verdict", Text: "the verdict is not saved: " + err.Error()}, control.Saved{}}
	})
}
