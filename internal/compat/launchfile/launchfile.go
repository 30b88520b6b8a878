// Package launchfile reads the launch files of Hetu and PaddleRec and says what
// they ask to be started. It starts nothing.
//
// The form is told by the file's top-level keys. What a framework's own
// launcher would let hang or crash later is refused here, with its line.
package launchfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// Runner is one job. A file's runners run one after another.
type Runner struct {
	Name      string       // PaddleRec's runner; "" for Hetu
	Framework string       // "dmlc", "paddle", or "" for PaddleRec's single engine
	Vars      []config.Var // for every role

	Workers       int   // that each task starts; -1 if the file leaves it to the launcher
	DeviceIndexes []int // if not nil, worker i uses position DeviceIndexes[i] of the visible list
	NoGPU         bool  // the runner's device is the CPU
	Servers       int   // for the whole job (PaddleRec)

	HostServers int  // that this host starts (Hetu)
	Scheduler   bool // whether this host starts it (Hetu)

	Hosts []plan.Host // if not nil, what each task starts, in place of the counts above (heturun)

	JobWorkers, JobServers int // DMLC_NUM_WORKER and DMLC_NUM_SERVER; -1 if absent

	OneTask  bool // the engine cannot span several tasks of a launcher
	Warnings []string
}

// OnlyShared is true of a Hetu file that does not say what to start.
func (r Runner) OnlyShared() bool { return r.Framework == "dmlc" && r.Workers < 0 }

// Read returns the runners of a launch file. It calls visible, for the entries
// of the visible GPU list, only if a runner uses a GPU.
func Read(path string, visible func() []string) ([]Runner, error) {
	root, warnings, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	runners, err := readForm(field{file: path, name: "the file", node: root, line: root.Line}, visible)
	if len(runners) > 0 {
		runners[0].Warnings = append(runners[0].Warnings, warnings...)
	}
	return runners, err
}

func readForm(top field, visible func() []string) ([]Runner, error) {
	switch runner := top.get("runner"); {
	case top.get("nodes").given():
		return readNodes(top)
	case top.get("shared").given() || top.get("launch").given():
		return readHetu(top)
	case runner.is(yaml.MappingNode) && !top.get("mode").given():
		return nil, runner.errorf("is in PaddleRec 2's form, which does not say what to start; " +
			"use --framework=paddle --servers=N --nproc-per-node=N")
	case runner.given() || top.get("mode").given():
		return readPaddleRec(top, visible)
	}
	return nil, top.errorf("has neither Hetu's shared: or nodes: nor PaddleRec's mode: and runner:; " +
		"use --framework, --servers and --nproc-per-node, and --config for a trainer's settings")
}

// field is a place in the file, which may hold nothing.
type field struct {
	file, name string
	node       *yaml.Node // nil if absent
	line       int        // its own, or its parent's if absent
}

func (f field) given() bool            { return f.node != nil && f.node.Tag != "!!null" }
func (f field) is(kind yaml.Kind) bool { return f.given() && f.node.Kind == kind }

func (f field) child(name string, node *yaml.Node, line int) field {
	return field{file: f.file, name: name, node: node, line: line}
}

// entries returns a map's values, each named by its key.
func (f field) entries() []field {
	var entries []field
	if f.is(yaml.MappingNode) {
		for pair := range slices.Chunk(f.node.Content, 2) {
			entries = append(entries, f.child(pair[0].Value, pair[1], pair[0].Line))
		}
	}
	return entries
}

func (f field) get(key string) field {
	for _, entry := range f.entries() {
		if entry.name == key {
			return entry
		}
	}
	return f.child(key, nil, f.line)
}

// items returns a list's entries. Anything else that is given is a list of one.
func (f field) items() []field {
	if !f.given() {
		return nil
	} else if !f.is(yaml.SequenceNode) {
		return []field{f}
	}
	items := make([]field, len(f.node.Content))
	for i, node := range f.node.Content {
		items[i] = f.child(f.name, node, node.Line)
	}
	return items
}

func (f field) sprintf(format string, args ...any) string {
	name := strconv.Quote(f.name) // keeps an odd key on one line
	return fmt.Sprintf("%s:%d: %s %s", f.file, f.line, name[1:len(name)-1], fmt.Sprintf(format, args...))
}

func (f field) errorf(format string, args ...any) error {
	return errors.New(f.sprintf(format, args...))
}

// text returns a single value as it is written, or fallback if there is none.
// An empty fallback makes the value required.
func (f field) text(fallback string) (string, error) {
	switch {
	case f.given() && !f.is(yaml.ScalarNode):
		return "", f.errorf("is a list or a map; give it a single value")
	case f.given() && f.node.Value != "":
		return f.node.Value, nil
	case fallback == "":
		return "", f.errorf("is missing; add it")
	}
	return fallback, nil
}

// choice returns, in lower case, a value that is one of known in any case.
func (f field) choice(fallback string, known ...string) (string, error) {
	value, err := f.text(fallback)
	if err == nil && !slices.Contains(known, strings.ToLower(value)) {
		err = f.errorf("is %.80q; %s", value, suggest(value, known))
	}
	return strings.ToLower(value), err
}

// number returns a count or a port, quoted or not, or fallback if there is none.
func (f field) number(fallback, least int) (int, error) {
	const most = 65535
	if !f.given() {
		return fallback, nil
	}
	n, ok := words.Int(config.Text(f.node), least, most)
	if !ok {
		return 0, f.errorf("is %.80q; give a whole number from %d to %d", config.Text(f.node), least, most)
	}
	return n, nil
}

// export adds a variable that comes from f.
func (r *Runner) export(f field, name, value string) error {
	v := config.Var{Name: name, Value: value, Source: f.file}
	if err := v.Check(); err != nil {
		return f.errorf("cannot be exported: %v", err)
	}
	r.Vars = append(r.Vars, v)
	return nil
}

func suggest(name string, known []string) string {
	if near := words.Nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("use one of %q", known)
}
