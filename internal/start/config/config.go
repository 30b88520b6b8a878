// Package config reads a YAML, JSON or TOML config file, applies overrides to it,
// and hands the result to the trainer as variables and as a file.
//
// The file comes first, then the command line, then RANKSHIM_OVERRIDES; for
// each key the last word wins. An override never creates a key, so that a typo
// is caught before the job starts, and nothing a user wrote is evaluated.
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	commandLine   = "command line"
	sweepVariable = "RANKSHIM_OVERRIDES"

	noConfig = "there is no config to reach into; name one with --config FILE"
)

// Kind tells which flag an Edit came from.
type Kind int

const (
	Key Kind = iota // LR=1e-4 or OPT["eps"]=1: the argument less its leading --
	Set             // a.b[0].c=value
	Env             // NAME=value
)

// Edit is one override as the user typed it.
type Edit struct {
	Kind Kind
	Text string
}

// Request is everything the user said about the configuration.
type Request struct {
	File  string
	Edits []Edit   // in command-line order
	Sweep string   // the value of RANKSHIM_OVERRIDES
	Locks []string // keys or paths that Sweep may not change
	Dir   string   // for the resolved file; "" for a private one under TMPDIR
	// Neighbours asks for a note on files beside File. One rank is enough to look.
	Neighbours bool
}

// Result is the configuration after all overrides.
type Result struct {
	Vars     []Var    // each name once
	Digest   string   // of the file's parsed content before overrides; "" with no file
	Warnings []string // of repeated keys, and of keys that cannot be variables
	Notes    []string

	path      string
	content   []byte
	chosenDir bool // the path is in the user's own directory
}

// IsKey reports whether a command-line argument, with its leading --, looks
// like an upper-case override. Resolve explains one that is malformed.
func IsKey(arg string) bool {
	name, ok := strings.CutPrefix(arg, "--")
	if end := strings.IndexAny(name, "=[."); end >= 0 {
		name = name[:end]
	}
	return ok && name != "" && 'A' <= name[0] && name[0] <= 'Z' && name == strings.ToUpper(name)
}

// resolver is the configuration while the overrides are being applied.
type resolver struct {
	file     string
	document // its root is nil with no file
	vars     variables

	// What each overridden node first held. That decides the type of a later
	// override too, even if one in between set it to None.
	first map[*yaml.Node]yaml.Node
}

// Resolve reads the file and applies the overrides. It writes nothing.
func Resolve(req Request) (*Result, error) {
	r := resolver{file: req.File}
	result := &Result{}
	var err error
	if req.File != "" {
		if r.document, err = load(req.File); err != nil {
			return nil, err
		}
		result.Digest = fingerprint(r.root)[:12]
		r.first = map[*yaml.Node]yaml.Node{}
		for i := 0; i < len(r.root.Content); i += 2 {
			r.exportKey(r.root.Content[i], r.root.Content[i+1], req.File, false)
		}
	}
	for _, edit := range req.Edits {
		if err := r.apply(edit, commandLine); err != nil {
			return nil, err
		}
	}
	if err := r.applySweep(req.Sweep, req.Locks); err != nil {
		return nil, err
	}
	result.Vars, result.Warnings = r.vars.finish()
	result.Warnings, result.Notes = append(r.warnings, result.Warnings...), r.notes
	if r.root == nil {
		return result, nil
	}
	if result.content, err = r.render(); err != nil {
		return nil, fmt.Errorf("%s: cannot be written back: %w", req.File, err)
	}
	result.path, result.chosenDir = storePath(req.Dir, result.content, filepath.Ext(req.File)), req.Dir != ""
	if req.Neighbours {
		if note := neighbourNote(r.root, req.File, result.path); note != "" {
			result.Notes = append(result.Notes, note)
		}
	}
	return result, nil
}

func (r *resolver) apply(edit Edit, source string) error {
	var err error
	if edit.Kind == Env {
		err = r.setVariable(edit.Text, source)
	} else {
		err = r.setKey(edit, source)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", edit.spelling(), err)
	}
	return nil
}

// spelling is the edit as it was on the command line, for messages.
func (e Edit) spelling() string {
	return [...]string{Key: "--", Set: "--set ", Env: "--env "}[e.Kind] + brief(e.Text)
}

func (r *resolver) setVariable(text, source string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("no value; write it as NAME=value")
	}
	v := Var{Name: name, Value: value, Source: source, Overridden: true}
	if err := v.Check(); err != nil {
		return err
	}
	r.vars.set(v, nil)
	return nil
}

func (r *resolver) setKey(edit Edit, source string) error {
	p, rest, err := parsePath(edit.Text)
	if err != nil {
		return err
	}
	ownType := r.cutColon(p, edit.Text, rest)
	text, ok := strings.CutPrefix(strings.TrimPrefix(rest, ":"), "=")
	if !ok {
		return fmt.Errorf("no value; write it as one word, %s=VALUE", edit.spelling())
	}
	plain := edit.Kind == Key && len(p) == 1
	switch {
	case r.root == nil && !plain:
		return errors.New(noConfig)
	case r.root == nil && !isVariableName(p[0]):
		return errors.New("a key holds only A-Z, 0-9 and _; use --env for other names")
	case r.root == nil, plain && isLaunchVariable(p[0]) && keyIndex(r.root, p[0]) < 0:
		return r.setVariable(p[0]+"="+text, source)
	}

	node, err := p.find(r.root, r.file)
	if err != nil && plain {
		return fmt.Errorf("%w (for a plain variable, use --env)", err)
	} else if err != nil {
		return err
	}
	if _, ok := r.first[node]; !ok {
		r.first[node] = *node
	}
	old := r.first[node]
	if len(p) == 1 && isDeviceList(p[0]) && old.Tag == intTag {
		old.Tag = strTag // the file's 0 is a list of one, which 0,1 may replace
	}
	if ownType || isPlaceholder(&old) {
		old = *scalar(nullTag, "null")
	}
	value, err := r.newValue(edit, text, &old)
	if err != nil {
		return err
	}
	if ownType {
		r.first[node] = *value
	}
	*node = *value
	top := keyIndex(r.root, p[0])
	r.exportKey(r.root.Content[top], r.root.Content[top+1], source, true)
	return nil
}

// cutColon reports whether the override has := for =, and takes the colon off the
// path's last name. A key of the file that ends in a colon keeps it.
func (r *resolver) cutColon(p path, text, rest string) bool {
	last := &p[len(p)-1]
	if rest == "" || !strings.HasSuffix(strings.TrimSuffix(text, rest), ":") {
		return strings.HasPrefix(rest, ":=")
	}
	if r.root != nil {
		if _, err := p.find(r.root, r.file); err == nil {
			return false
		}
	}
	*last = strings.TrimSuffix(*last, ":")
	return true
}

func (r *resolver) newValue(edit Edit, text string, old *yaml.Node) (*yaml.Node, error) {
	value, err := convert(text, old)
	switch {
	case errors.As(err, new(mismatch)):
		retyped := Edit{edit.Kind, strings.TrimSuffix(edit.Text, "="+text) + ":=" + text}
		return nil, fmt.Errorf("%w; for a value of another type, write %s", err, retyped.spelling())
	case err != nil:
		return nil, err
	case old.Tag == nullTag && value.Tag == strTag && value.Style == 0 && looksLikeCode(text):
		r.notes = addRemark(r.notes, edit.spelling()+" gives a string, since nothing is evaluated; write the result, or put the value in quotes")
	}
	if r.format == formatTOML {
		err = checkTOML(value)
	}
	return value, err
}

func (r *resolver) exportKey(key, value *yaml.Node, source string, overridden bool) {
	if isVariableName(key.Value) {
		r.vars.set(Var{Name: key.Value, Source: source, Overridden: overridden}, value)
	}
}

// brief fits a user's text into a one-line message.
func brief(text string) string {
	const most = 80
	var b strings.Builder
	for i, c := range text {
		switch {
		case i >= most:
			return b.String() + "..."
		case c < ' ' || c == 0x7f:
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
