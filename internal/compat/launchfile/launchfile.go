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
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// Runner is one job. A file's runners run one after another.
type Runner = spec.StatedRunner

// Read returns the runners of a launch file. visible is the entries of the visible GPU list.
func Read(path string, visible []string) ([]Runner, error) {
	root, warnings, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	file := &source{path: path}
	runners := readForm(field{file, "the file", root, root.Line}, visible)
	if file.err != nil {
		return nil, file.err
	}
	runners[0].Warnings = append(runners[0].Warnings, warnings...)
	return runners, nil
}

func readForm(top field, visible []string) []Runner {
	switch runner := top.get("runner"); {
	case top.get("nodes").given():
		return []Runner{readNodes(top)}
	case top.get("shared").given() || top.get("launch").given():
		return []Runner{readHetu(top)}
	case runner.is(yaml.MappingNode) && !top.get("mode").given():
		runner.reject("is in PaddleRec 2's form, which does not say what to start; " +
			"use --framework=paddle --servers=N --nproc-per-node=N")
	case runner.given() || top.get("mode").given():
		return readPaddleRec(top, visible)
	default:
		top.reject("has neither Hetu's shared: or nodes: nor PaddleRec's mode: and runner:; " +
			"use --framework, --servers and --nproc-per-node, and --config for a trainer's settings")
	}
	return nil
}

// A source remembers its first mistake, so that a form can be a plain list of reads.
type source struct {
	path string
	err  error
}

// field is a place in the file, which may hold nothing.
type field struct {
	file *source
	name string
	node *yaml.Node // nil if absent
	line int        // its own, or its parent's if absent
}

func (f field) given() bool            { return f.node != nil && f.node.Tag != "!!null" }
func (f field) is(kind yaml.Kind) bool { return f.given() && f.node.Kind == kind }

// entries returns a map's values, each named by its key.
func (f field) entries() []field {
	var entries []field
	if f.is(yaml.MappingNode) {
		for pair := range slices.Chunk(f.node.Content, 2) {
			entries = append(entries, field{f.file, pair[0].Value, pair[1], pair[0].Line})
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
	return field{f.file, key, nil, f.line}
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
		items[i] = field{f.file, f.name, node, node.Line}
	}
	return items
}

func (f field) sprintf(format string, args ...any) string {
	name := strconv.Quote(f.name) // keeps an odd key on one line
	return fmt.Sprintf("%s:%d: %s %s", f.file.path, f.line, name[1:len(name)-1], fmt.Sprintf(format, args...))
}

func (f field) reject(format string, args ...any) {
	if f.file.err == nil {
		f.file.err = errors.New(f.sprintf(format, args...))
	}
}

// onlyKeys rejects any other key of a map. what says what a key there is.
func (f field) onlyKeys(what string, known ...string) {
	for _, entry := range f.entries() {
		if !slices.Contains(known, entry.name) {
			entry.reject("is not %s; %s", what, suggest(entry.name, known))
		}
	}
}

// text returns a single value as it is written, or fallback if there is none.
// An empty fallback makes the value required.
func (f field) text(fallback string) string {
	switch {
	case f.given() && !f.is(yaml.ScalarNode):
		f.reject("is a list or a map; give it a single value")
	case f.given() && f.node.Value != "":
		return f.node.Value
	case fallback == "":
		f.reject("is missing; add it")
	}
	return fallback
}

// choice returns, in lower case, a value that is one of known in any case.
func (f field) choice(fallback string, known ...string) string {
	value := f.text(fallback)
	if !slices.Contains(known, strings.ToLower(value)) {
		f.reject("is %.80q; %s", value, suggest(value, known))
	}
	return strings.ToLower(value)
}

// number returns a count or a port, quoted or not, or fallback if there is none.
func (f field) number(fallback, least int) int {
	const most = 65535
	if !f.given() {
		return fallback
	}
	n, ok := words.Int(config.Text(f.node), least, most)
	if !ok {
		f.reject("is %.80q; give a whole number from %d to %d", config.Text(f.node), least, most)
	}
	return n
}

// isChosen reads whether this host is the job's one scheduler or chief.
// Hetu takes a quoted "false" for true; here it means what it says.
func (f field) isChosen() bool {
	if !f.given() {
		return false
	}
	value, ok := words.Bool(config.Text(f.node))
	if !ok {
		f.reject("is %.80q, but a job has one %s; give true or false", config.Text(f.node), f.name)
	}
	return value
}

// export adds a variable that comes from f.
func export(r *Runner, f field, name, value string) {
	v := config.Var{Name: name, Value: value, Source: f.file.path}
	if err := v.Check(); err != nil {
		f.reject("cannot be exported: %v", err)
	}
	r.Vars = append(r.Vars, v)
}

func suggest(name string, known []string) string {
	if near := words.Nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("use one of %q", known)
}
