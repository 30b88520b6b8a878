// Package history tells what became of the launches under a --log-dir, and what time they lost.
package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// Line is one of events.jsonl.
type Line struct {
	Time time.Time `json:"time"`
	control.Record
}

// These are compiled when they are used, since every job would pay for that at its start.
const (
	launchName  = `^\d{8}-\d{6}-(?:(\d+)[^-]*-)?[a-z0-9]+$` // with its Slurm job
	attemptFile = `\.attempt(\d{1,4})\.(log|json)$`
	runnerName  = `^([1-9]\d*)-`
	hungFor     = `has hung for ([0-9.hms]+): (.*)`
)

func match(pattern, text string) []string {
	return regexp.MustCompile(pattern).FindStringSubmatch(text)
}

type launch struct {
	name, job   string
	first, last time.Time
	requeues    int
	requeued    bool
	rows        []*Attempt
}

// Read takes a --log-dir, or one launch's folder.
func Read(dir string) (*History, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, entry := range entries {
		if match(launchName, entry.Name()) != nil {
			folders = append(folders, filepath.Join(dir, entry.Name()))
		}
	}
	if folders == nil {
		dir, _ = filepath.EvalSymlinks(dir)
		folders = []string{dir}
	}
	h := &History{Attempts: []*Attempt{}, Nodes: map[string]int{}, Unknown: []string{}}
	var launches []*launch
	for _, folder := range folders {
		l := &launch{name: filepath.Base(folder)}
		if m := match(launchName, l.name); m != nil {
			l.job = m[1]
		}
		h.readEvents(l, filepath.Join(folder, "events.jsonl"))
		h.readVerdicts(l, folder, 0)
		if l.rows == nil && l.first.IsZero() && match(launchName, l.name) == nil {
			return nil, fmt.Errorf("%s has no launch's records; give the folder that --log-dir named", dir)
		} else if l.rows == nil {
			h.unknown("what became of %s, which has no attempt on record", l.name)
		}
		launches = append(launches, l)
	}
	// A name has whole seconds only.
	slices.SortStableFunc(launches, func(a, b *launch) int { return strings.Compare(a.order(), b.order()) })
	h.account(launches)
	return h, nil
}

func (l *launch) order() string { return fmt.Sprintf("%.15s%s", l.name, l.first.Format("150405.000")) }

func (h *History) readEvents(l *launch, file string) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.unknown("what is in a record: %v", err)
	}
	a := &Attempt{End: time.Now()} // the latest, of which there is none yet
	number := 0
	for text := range strings.Lines(string(data)) {
		var e Line
		number++
		if json.Unmarshal([]byte(text), &e) != nil || e.Time.IsZero() {
			h.unknown("line %d of %s, which is cut off or damaged", number, file)
			continue
		}
		l.last = e.Time
		if l.first.IsZero() {
			l.first = e.Time
		}
		ends := e.Event == "success" || e.Event == "failure" && e.Verdict != nil
		if e.Event == "failure" && ends && e.Attempt != nil && a.Attempt == *e.Attempt && a.Status != nil && *a.Status == 0 {
			a.conclude(*e.Verdict) // its output was lost after all
			continue
		}
		if e.Attempt != nil && (e.Event == "attempt" || ends && (!a.End.IsZero() || a.Attempt != *e.Attempt)) {
			a = &Attempt{Launch: l.name, Attempt: *e.Attempt}
			l.rows = append(l.rows, a)
		}
		switch e.Event {
		case "launch":
			l.requeues = e.Requeues
		case "attempt":
			var nodes []string
			for _, task := range e.Tasks {
				nodes = append(nodes, task.Node)
			}
			a.Start, a.Nodes, a.Checkpoint = e.Time, hostlist.Fold(nodes), e.Checkpoint
		case "signal":
			a.signal = e.Signal
		case "hang":
			if m := match(hungFor, e.Text); m != nil && a.End.IsZero() {
				span, _ := time.ParseDuration(m[1])
				a.hungSince, a.hang = e.Time.Add(-span), m[2]
			}
		case "moving":
			a.endHang(e.Time)
		case "requeue":
			l.requeued = true
		}
		if ends && a.End.IsZero() {
			a.endHang(e.Time)
			a.End = e.Time
			a.conclude(*cmp.Or(e.Verdict, new(control.Verdict)))
		}
	}
}

// readVerdicts adds what events.jsonl lacks. The first release did not write that file.
func (h *History) readVerdicts(l *launch, folder string, runner int) {
	entries, _ := os.ReadDir(folder)
	attempts := 0
	for _, entry := range entries {
		if m := match(attemptFile, entry.Name()); m != nil {
			n, _ := strconv.Atoi(m[1])
			attempts = max(attempts, n+1)
		} else if m := match(runnerName, entry.Name()); m != nil && entry.IsDir() {
			n, _ := strconv.Atoi(m[1])
			h.readVerdicts(l, filepath.Join(folder, entry.Name()), n-1)
		}
	}
	for n := range attempts {
		id := control.Attempt{Runner: runner, Restart: n}
		i := slices.IndexFunc(l.rows, func(a *Attempt) bool { return a.Attempt == id && !a.failedToStart() })
		if i < 0 {
			i, l.rows = len(l.rows), append(l.rows, &Attempt{Launch: l.name, Attempt: id})
		}
		data, err := os.ReadFile(filepath.Join(folder, fmt.Sprintf("verdict.attempt%d.json", n)))
		if err != nil && n == attempts-1 {
			data, err = os.ReadFile(filepath.Join(folder, "verdict.json"))
		}
		if v := new(control.Verdict); err == nil && l.rows[i].Status == nil && json.Unmarshal(data, v) == nil {
			l.rows[i].conclude(*v)
		}
	}
	slices.SortStableFunc(l.rows, func(a, b *Attempt) int { return cmp.Or(a.Runner-b.Runner, a.Restart-b.Restart) })
}
