package supervise

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/spec"
)

// NewestCheckpoint finds the one to resume from, and opens none. Of two with
// one time, it takes the higher number.
func NewestCheckpoint(s *spec.Spec, p spec.Placement) (newest string, saved time.Time, err error) {
	pattern, err := s.CheckpointPattern(p)
	if err != nil {
		return "", saved, err
	}
	pattern = filepath.Clean(pattern)
	fixed := filepath.Dir(pattern[:strings.IndexAny(pattern+"*", `*?[\`)] + "x")
	// Glob hides errors, and a trainer that started afresh would overwrite its checkpoints.
	if _, err := os.ReadDir(fixed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", saved, fmt.Errorf("cannot be searched: %w", err)
	}
	matches, err := filepath.Glob(pattern)
	for _, match := range matches {
		info, err := os.Stat(match)
		switch hidden := strings.Count("/"+match, "/.") > strings.Count("/"+pattern, "/."); { // as in a shell
		case hidden || config.IsCopy(match) || errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", saved, fmt.Errorf("cannot be searched: %w", err)
		case cmp.Or(info.ModTime().Compare(saved), len(match)-len(newest)) >= 0:
			newest, saved = match, info.ModTime()
		}
	}
	return newest, saved.UTC(), err
}
