// Package environ builds a trainer's environment, and remembers where each
// change came from so that a dry run can show it.
package environ

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Pending stands, in a dry run, for what only the meeting can tell.
const Pending = "<pending>"

// maxVariable is Linux's limit on one NAME=value, with its NUL.
const maxVariable = 128 << 10

// Change is a variable that differs from, or confirms, what was inherited.
type Change struct {
	Name, Value string
	Source      string
	Removed     bool
}

// Env is an environment. Variables keep their order, and none appears twice.
type Env struct {
	entries []string
	changes []Change
	source  string
}

// New starts from an inherited environment.
func New(inherited []string) *Env { return &Env{entries: slices.Clone(inherited)} }

// Clone returns an independent copy.
func (e *Env) Clone() *Env {
	return &Env{entries: slices.Clone(e.entries), changes: slices.Clone(e.changes)}
}

// From names the source of the changes that follow.
func (e *Env) From(source string) *Env {
	e.source = source
	return e
}

func (e *Env) find(name string) int {
	return slices.IndexFunc(e.entries, func(entry string) bool {
		return len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name
	})
}

// Lookup is like os.LookupEnv.
func (e *Env) Lookup(name string) (string, bool) {
	if i := e.find(name); i >= 0 {
		return e.entries[i][len(name)+1:], true
	}
	return "", false
}

// Get is like os.Getenv.
func (e *Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Set sets a variable.
func (e *Env) Set(name, value string) {
	if i := e.find(name); i >= 0 {
		e.entries[i] = name + "=" + value
	} else {
		e.entries = append(e.entries, name+"="+value)
	}
	e.record(Change{Name: name, Value: value, Source: e.source})
}

// SetInt sets a variable to a number.
func (e *Env) SetInt(name string, n int) { e.Set(name, Number(n)) }

// Default sets a variable that has no value yet.
func (e *Env) Default(name, value string) {
	if e.Get(name) == "" {
		e.Set(name, value)
	}
}

// Unset removes variables.
func (e *Env) Unset(names ...string) {
	for _, name := range names {
		if i := e.find(name); i >= 0 {
			e.entries = slices.Delete(e.entries, i, i+1)
			e.record(Change{Name: name, Source: e.source, Removed: true})
		}
	}
}

// UnsetPrefix removes every variable whose name starts with prefix.
func (e *Env) UnsetPrefix(prefix string) {
	for _, entry := range slices.Clone(e.entries) {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) {
			e.Unset(name)
		}
	}
}

func (e *Env) record(c Change) {
	if i := slices.IndexFunc(e.changes, func(old Change) bool { return old.Name == c.Name }); i >= 0 {
		e.changes[i] = c
	} else {
		e.changes = append(e.changes, c)
	}
}

// Changes returns what was set or removed, in the order of first change.
func (e *Env) Changes() []Change { return e.changes }

// List returns the environment as exec takes it.
func (e *Env) List() []string { return e.entries }

// Check finds a variable that would make exec fail.
func (e *Env) Check() error {
	for _, c := range e.changes {
		if size := len(c.Name) + len(c.Value) + 2; size > maxVariable {
			return fmt.Errorf("%s (%s) would take %d bytes, but Linux allows a variable %d", c.Name, c.Source, size, maxVariable)
		}
	}
	return nil
}

// Number writes n, of which a negative one is pending.
func Number(n int) string {
	if n < 0 {
		return Pending
	}
	return strconv.Itoa(n)
}

// Endpoint writes host:port, with brackets round an IPv6 address.
func Endpoint(host string, port int) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return host + ":" + Number(port)
}
