// Package config reads a YAML, JSON or TOML config file, applies overrides to it,
// and hands the result to the trainer as variables and as a file.
//
// The file comes first, then the command line, then RANKSHIM_OVERRIDES; for
// each key the last word wins. Only --set +PATH creates a key, so that a typo
// is caught before the job starts, and nothing a user wrote is evaluated.
package config

import (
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
	File  string   // "" to look among Args, if an override needs a file
	Args  []string // the trainer's
	Edits []Edit   // in command-line order
	Sweep string   // the value of RANKSHIM_OVERRIDES
	Locks []string // keys or paths that Sweep may not change
	Dir   string   // for the resolved file; "" for a private one under TMPDIR
	// Flags are the names of rankshim's flags, which win over keys. Given are those on the command line.
	Flags, Given []string
}

// Result is the configuration after all overrides.
type Result struct {
	File      string // as given or found; "" if there is none
	Content   []byte // of the resolved file
	Vars      []Var  // each name once
	Overrides []Override
	// Replaced maps each argument that names a changed File to one that names the copy.
	Replaced map[string]string
	// OnlyInFile says that a value has changed which no variable and no argument carries.
	OnlyInFile bool
	Digest     string   // of the file's parsed content before overrides
	Warnings   []string // of repeated keys, and of keys that cannot be variables
	Notes      []string

	store
}

// Override is an edit that was applied. Its JSON form is that of overrides.json.
type Override struct {
	Text   string `json:"override"`
	Source string `json:"source"`
}

// resolver is the configuration while the overrides are being applied.
type resolver struct {
	Request
	document      // its root is nil with no file
	found    bool // File was not given
	trial    bool // of a hint
	vars     variables
	applied  []Override
	// unexported says that a key has changed which is no variable.
	unexported bool

	// What each overridden node first held. That decides the type of a later
	// override too, even if one in between set it to None.
	first map[*yaml.Node]yaml.Node
}

// Resolve reads the file and applies the overrides. It writes nothing.
func Resolve(req Request) (*Result, error) {
	sweep, err := parseSweep(req.Sweep, req.Flags)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sweepVariable, err)
	}
	edits := slices.Concat(req.Edits, sweep)
	if i := slices.IndexFunc(edits, Edit.needsFile); i >= 0 && req.File == "" {
		return resolveAmongArgs(req, sweep, edits[i])
	}
	return (&resolver{Request: req}).resolve(sweep)
}

func (r *resolver) resolve(sweep []Edit) (_ *Result, err error) {
	result := &Result{File: r.File}
	var before string
	if r.File != "" {
		if r.document, err = load(r.File); err != nil {
			return nil, err
		}
		before, r.first = fingerprint(r.root), map[*yaml.Node]yaml.Node{}
		for pair := range slices.Chunk(r.root.Content, 2) {
			r.exportKey(pair[0], pair[1], r.File, false)
		}
		r.noteHiddenKeys()
	}
	for _, edit := range r.Edits {
		if err := r.apply(edit, commandLine); err != nil {
			return nil, err
		}
	}
	if err := r.applySweep(sweep); err != nil {
		return nil, err
	}
	result.Vars, result.Warnings = r.vars.finish()
	result.Warnings, result.Notes, result.Overrides = append(r.warnings, result.Warnings...), r.notes, r.applied
	if r.root == nil {
		return result, nil
	}
	if result.Content, err = r.render(); err != nil {
		return nil, fmt.Errorf("%s: cannot be written back: %w", r.File, err)
	}
	var uses []use
	if fingerprint(r.root) != before {
		uses = usesOf(r.File, r.Args)
		result.OnlyInFile = r.unexported && uses == nil
	}
	result.Digest = before[:12]
	result.place(r.Dir, uses)
	return result, nil
}

// isFlag is true of a name that the command line would take for a flag.
func isFlag(name string, flags []string) bool {
	return slices.Contains(flags, strings.ReplaceAll(name, "_", "-"))
}

// noteHiddenKeys finds a flag that the user may have meant for the key of that name.
func (r *resolver) noteHiddenKeys() {
	for pair := range slices.Chunk(r.root.Content, 2) {
		if key := pair[0].Value; isFlag(key, r.Given) {
			r.notes = addRemark(r.notes, fmt.Sprintf("--%s is rankshim's own flag, so the key %[1]s of %s is not changed; for the key, write --set %[1]s=VALUE", key, r.File))
		}
	}
}

// brief fits a user's text into a one-line message.
func brief(text string) string {
	if short := fmt.Sprintf("%.80s", text); short != text {
		text = short + "..."
	}
	return strings.ReplaceAll(words.Printable(text), "\n", `\n`)
}
