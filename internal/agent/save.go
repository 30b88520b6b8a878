package agent

// The verdict's file. The first one written stands, and none is ever half there.

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rankshim/rankshim/internal/control"
	"github.com/rankshim/rankshim/internal/words"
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
		err := create(filepath.Join(folder, name), words.JSON(a.Verdict))
		switch {
		case err == nil:
			return []control.Event{control.Saved{Result: control.Written}}
		case errors.Is(err, fs.ErrExist):
			return []control.Event{control.Saved{Result: control.Taken}}
		}
		return []control.Event{control.Warned{Topic: "verdict", Text: "the verdict is not saved: " + err.Error()}, control.Saved{}}
	})
}

// create writes a file whole, unless it exists.
func create(path, text string) error {
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // the write tells
	draft := filepath.Join(filepath.Dir(path), ".draft-"+rand.Text())
	defer func() { _ = os.Remove(draft) }()
	if err := os.WriteFile(draft, []byte(text), 0o666); err != nil {
		return err
	}
	err := os.Link(draft, path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := os.Lstat(path); err == nil { // on a file system without links
		return fs.ErrExist
	}
	return os.Rename(draft, path)
}
