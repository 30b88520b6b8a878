// Package config applies overrides to a YAML, JSON or TOML config. There is one rule: the
// trainer gets the file that the user would have had by changing those values in an editor,
// and saving it beside the original. An override that might not arrive is refused.
//
//	Resolve          chooses the file, and tries the overrides on it
//	Result.Fill      puts in the placeholders' values, for one attempt
//	Result.Deliver   writes the copy
//
// The file comes first, then the command line, then RANKSHIM_OVERRIDES; for
// each key the last word wins. Only --set +PATH creates a key, so that a typo
// is caught before the job starts, and nothing a user wrote is evaluated.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	commandLine   = "command line"
	sweepVariable = "RANKSHIM_OVERRIDES"
)

// Request is everything the user said about the configuration.
type Request struct {
	File   string   // "" to look among Args
	Args   []string // the trainer's
	Edits  []Edit   // in command-line order
	Sweep  string   // the value of RANKSHIM_OVERRIDES
	Locks  []string // keys or paths that Sweep may not change
	Dir    string   // --resolved-dir
	Expand bool     // {RANK} and the like are placeholders too
	Flags  []string // the names of rankshim's flags
	Joined []JoinedFlag

	sweep []Edit
	found bool // File was not given
}

// Result is the configuration after all overrides.
type Result struct {
	File      string // as given or found; "" if there is none
	Content   []byte // of the copy
	Changed   bool
	Vars      []Var // each name once
	Overrides []Override
	// OnlyInFile says that a value has changed which no variable and no argument carries.
	OnlyInFile bool
	// Placeholders are the variables that the file's overrides name in braces; see Fill.
	Placeholders []string
	Hydra        bool // the file has a defaults list
	// Digest is equal on two nodes if their configs and overrides mean the same. It is "" if there are none.
	Digest   string
	Warnings []string // of repeated keys, and of keys that cannot be variables
	Notes    []string

	// Deliver sets these: the value of RANKSHIM_RESOLVED_CONFIG, and what becomes of each argument that names File.
	Path     string
	Replaced map[string]string

	request       Request
	source        source
	before, after *yaml.Node // the file's values
	uses          []use
}

// Override is an edit that was applied. Its JSON form is that of overrides.json.
type Override struct {
	Text   string `json:"override"`
	Source string `json:"source"`
}

// resolver is the configuration while the overrides are being applied.
type resolver struct {
	Request
	doc    *document // nil with no file
	values Values    // nil until the placeholders have theirs
	vars   variables

	applied []Override
	paths   []editedPath
	named   []string // placeholders
	notes   []string
	// The type that each overridden node first had. That decides the type of a later
	// override too, even if one in between set it to None.
	first map[*yaml.Node]*yaml.Node
}

type editedPath struct {
	Edit
	path path
}

// Resolve reads the file and applies the overrides. It writes nothing.
func Resolve(req Request) (_ *Result, err error) {
	if req.sweep, err = parseSweep(req.Sweep, req.Flags); err != nil {
		return nil, fmt.Errorf("%s: %w", sweepVariable, err)
	}
	doc, err := req.open()
	if err != nil {
		return nil, err
	}
	r := newResolver(req, doc, nil)
	result, err := r.resolve()
	if err != nil || doc == nil {
		return result, err
	}
	defaults := hydraDefaults(result.after)
	if err := r.checkHydra(defaults); err != nil {
		return nil, err
	}
	result.Hydra, result.uses = defaults != nil, usesOf(req.File, req.Args)
	// With --config, the user has said that the file's upper-case keys are the trainer's variables.
	unexported := func(e editedPath) bool { return req.found || !isExported(e.path[0]) }
	result.OnlyInFile = result.Changed && result.uses == nil && slices.ContainsFunc(r.paths, unexported)
	return result, nil
}

func newResolver(req Request, doc *document, values Values) *resolver {
	return &resolver{Request: req, doc: doc, values: values, first: map[*yaml.Node]*yaml.Node{}}
}

// restarted returns a resolver that has applied nothing yet.
func restarted(req Request, text source, values Values) *resolver {
	if req.File == "" {
		return newResolver(req, nil, values)
	}
	doc, _ := text.parse() // it has been parsed before
	return newResolver(req, doc, values)
}

func (r *resolver) resolve() (*Result, error) {
	if err := r.applyCommandLine(); err != nil {
		return nil, err
	}
	if err := r.applySweep(); err != nil {
		return nil, err
	}
	after, err := r.currentValues()
	if err != nil {
		return nil, err
	}
	result := &Result{File: r.File, Overrides: r.applied, Placeholders: r.named, Notes: r.notes, request: r.Request, after: after}
	result.Vars, result.Warnings = r.vars.finish(after)
	result.Digest = r.digest(after)
	if r.doc == nil {
		return result, nil
	}
	result.source, result.before, result.Content = r.doc.source, r.doc.values, r.doc.bytes()
	result.Warnings, result.Notes = slices.Concat(r.doc.warnings, result.Warnings), slices.Concat(r.doc.notes, r.notes)
	result.Changed = len(r.paths) > 0 && fingerprint(after) != fingerprint(result.before)
	if result.Changed {
		if result.Content, err = r.doc.edited(after); err != nil {
			return nil, fmt.Errorf("%s cannot be changed: %w", r.File, err)
		}
	}
	return result, nil
}

func (r *resolver) applyCommandLine() error {
	if r.doc != nil && !r.found {
		for pair := range slices.Chunk(r.doc.values.Content, 2) {
			r.vars.setKey(Var{Name: pair[0].Value, Source: r.File})
		}
	}
	for _, edit := range r.Edits {
		if err := r.apply(edit, commandLine); err != nil {
			return err
		}
	}
	return nil
}

// currentValues returns the file's values as a reader would get them now, or nil if there is no file.
func (r *resolver) currentValues() (*yaml.Node, error) {
	if r.doc == nil {
		return nil, nil
	} else if len(r.paths) == 0 {
		return r.doc.values, nil
	}
	values, err := new(expander).copy(r.doc.tree, 0)
	if err != nil {
		return nil, fmt.Errorf("%s, with the overrides: %w", r.File, errors.Unwrap(err))
	}
	return values, nil
}

// digest leaves out the variables that may be meant to differ between nodes.
func (r *resolver) digest(values *yaml.Node) string {
	var facts []string
	if values != nil {
		facts = append(facts, fmt.Sprintf("%x", fingerprint(values)))
	}
	for name, v := range r.vars.byName {
		if v.shared {
			facts = append(facts, name+"="+v.Value)
		}
	}
	if facts == nil {
		return ""
	}
	slices.Sort(facts)
	return shortHash(strings.Join(facts, "\x00"))
}

// isFlag is true of a name that the command line would take for a flag.
func isFlag(name string, flags []string) bool {
	return slices.Contains(flags, strings.ReplaceAll(name, "_", "-"))
}

// brief fits a user's text into a one-line message.
func brief(text string) string {
	if short := fmt.Sprintf("%.80s", text); short != text {
		text = short + "..."
	}
	return strings.ReplaceAll(words.Printable(text), "\n", `\n`)
}
