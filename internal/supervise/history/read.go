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

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
)

// Format is the version of what a launch writes under --log-dir.
const Format = 4

// Line is one of events.jsonl.
type Line struct {
	Time time.Time `json:"time"`
	control.Record
}

// These are compiled when they are used, since every job would pay for that at its start.
const (
	attemptFile = `\.attempt(\d{1,4})\.(log|json)$`
	runnerName  = `^([1-9]\d*)-`

	// Formats 1 to 3 have these facts only in a folder's name, and in prose.
	launchName = `^(\d{8}-\d{6})-(?:(\d+)[^-]*-)?(?:r(\d+)-)?[a-z0-9]+$` // its time, its Slurm job, and the job's requeues
	hungFor    = `has hung for ([0-9.hms]+): (.*)`
)

func match(pattern, text string) []string {
	return regexp.MustCompile(pattern).FindStringSubmatch(text)
}

type launch struct {
	name               string
	job, element       string
	fields             bool // its record has the job in fields
	began              time.Time
	first, last        time.Time // of its record
	requeues           int
	requeued           bool
	command, overrides []string
	rows               []*Attempt
}

// Read takes a --log-dir, or one launch's folder.
func Read(dir string) (*History, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, entry := range entries {
		folder := filepath.Join(dir, entry.Name())
		_, noRecord := os.Lstat(filepath.Join(folder, "events.jsonl"))
		if entry.IsDir() && noRecord == nil || match(launchName, entry.Name()) != nil {
			folders = append(folders, folder)
		}
	}
	if folders == nil {
		dir, _ = filepath.EvalSymlinks(dir)
		folders = []string{dir}
	}
	h := &History{Attempts: []*Attempt{}, Nodes: map[string]int{}, Unknown: []string{}}
	var launches []*launch
	for _, folder := range folders {
		l := h.readLaunch(folder)
		if l.rows == nil && l.began.IsZero() {
			return nil, fmt.Errorf("%s has no launch's records; give the folder that --log-dir named", dir)
		} else if l.rows == nil {
			h.unknown("what became of %s, which has no attempt on record", l.name)
		}
		launches = append(launches, l)
	}
	slices.SortStableFunc(launches, func(a, b *launch) int { return cmp.Or(a.began.Compare(b.began), a.requeues-b.requeues) })
	h.account(launches)
	return h, nil
}

func (h *History) readLaunch(folder string) *launch {
	l := &launch{name: filepath.Base(folder)}
	h.readEvents(l, filepath.Join(folder, "events.jsonl"))
	h.readVerdicts(l, folder, 0)
	l.began = l.first
	if m := match(launchName, l.name); m != nil && !l.fields {
		requeues, _ := strconv.Atoi(m[3])
		l.job, l.requeues = m[2], max(l.requeues, requeues)
		if l.began.IsZero() {
			l.began, _ = time.Parse("20060102-150405", m[1])
		}
	}
	var overrides []config.Override
	text, _ := os.ReadFile(filepath.Join(folder, "overrides.json"))
	_ = json.Unmarshal(text, &overrides) // most launches have none
	for _, o := range overrides {
		l.overrides = append(l.overrides, o.Text)
	}
	return l
}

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
		if e.Amends && e.Verdict != nil {
			a.conclude(*e.Verdict)
			continue
		}
		if e.Attempt != nil && (e.Event == "attempt" || ends && (!a.End.IsZero() || a.Attempt != *e.Attempt)) {
			a = &Attempt{Launch: l.name, Attempt: *e.Attempt}
			l.rows = append(l.rows, a)
		}
		switch e.Event {
		case "launch":
			l.job, l.element, l.requeues, l.command, l.fields = e.Job, e.Element, e.Requeues, e.Command, e.Format >= 4
		case "attempt":
			var nodes []string
			for _, task := range e.Tasks {
				nodes = append(nodes, task.Node)
			}
			a.Start, a.Nodes, a.Checkpoint = e.Time, hostlist.Fold(nodes), e.Checkpoint
		case "signal":
			a.signal = e.Signal
		case "hang":
			span, cause := time.Duration(e.Hung*float64(time.Second)), e.Cause
			if m := match(hungFor, e.Text); m != nil && !l.fields {
				span, _ = time.ParseDuration(m[1])
				cause = m[2]
			}
			if span > 0 && a.End.IsZero() {
				a.hungSince, a.hang = e.Time.Add(-span), cause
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
