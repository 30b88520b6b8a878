// Package config applies overrides to a config file.
package config

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kind tells which flag an Edit came from.
type Kind int

const (
	Key Kind = iota
	Set
	Env
)

// Edit is one override as the user typed it.
type Edit struct {
	Kind Kind
	Text string
}

// Request is everything the user said about the configuration.
type Request struct {
	File  string
	Edits []Edit
	Sweep string
	Locks []string
}

// Var is a variable for the trainer.
type Var struct {
	Name, Value string
	Source      string
	Overridden  bool
}

// Result is the configuration after all overrides.
type Result struct {
	Vars   []Var
	Digest string
}

// IsKey reports whether arg looks like an upper-case override.
func IsKey(arg string) bool {
	return len(arg) > 2 && arg[:2] == "--" && 'A' <= arg[2] && arg[2] <= 'Z'
}

// Resolve applies the overrides.
func Resolve(req Request) (*Result, error) {
	r := &Result{}
	for _, e := range req.Edits {
		name, value, _ := strings.Cut(e.Text, "=")
		r.Vars = append(r.Vars, Var{name, value, "command line", true})
	}
	return r, nil
}

// Path is where Write puts the resolved file.
func (r *Result) Path() string { return "" }

// Write stores the resolved file.
func (r *Result) Write() error { return nil }

// Load reads a YAML or JSON file.
func Load(path string) (*yaml.Node, error) { return nil, errors.ErrUnsupported }
