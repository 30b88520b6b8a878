// Package environ builds a trainer's environment, and remembers where each
// change came from so that a dry run can show it.
package environ

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Pending stands, in a dry run, for what only the rendezvous can tell.
const Pending = "<pending>"

// MaxVariable is Linux's limit on one NAME=value, with its NUL.
const MaxVariable = 128 << 10

// Change is a variable that differs from, or confirms, what was inherited.
type Change struct {
	Name, Value string
	Source      string
	Removed     bool
}

// Env is an environment. Variables keep their order, and none appears twice.
type Env struct {
	entries []string // "" where one was removed
	changes []Change
	// Positions in the two by name, since a config may bring thousands of variables.
	entryAt, changeAt map[string]int
	source            string
}

// New starts from an inherited environment.
func New(inherited []string) *Env {
	e := &Env{entries: slices.Clone(inherited), entryAt: make(map[string]int, len(inherited)+32), changeAt: map[string]int{}}
	for i, entry := range slices.Backward(inherited) {
		if name, _, ok := strings.Cut(entry, "="); ok {
			e.entryAt[name] = i
		}
	}
	return e
}

// Clone returns an independent copy.
func (e *Env) Clone() *Env {
	return &Env{entries: slices.Clone(e.entries), changes: slices.Clone(e.changes), entryAt: maps.Clone(e.entryAt),
		changeAt: maps.Clone(e.changeAt)}
}

// From names the source of the changes that follow.
func (e *Env) From(source string) *Env {
	e.source = source
	return e
}

// Lookup is like os.LookupEnv.
func (e *Env) Lookup(name string) (string, bool) {
	if i, set := e.entryAt[name]; set {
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
	if i, set := e.entryAt[name]; set {
		e.entries[i] = name + "=" + value
	} else {
		e.entryAt[name] = len(e.entries)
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
		if i, set := e.entryAt[name]; set {
			e.entries[i] = ""
			delete(e.entryAt, name)
			e.record(Change{Name: name, Source: e.source, Removed: true})
		}
	}
}

// UnsetPrefix removes every variable whose name starts with prefix.
func (e *Env) UnsetPrefix(prefix string) {
	for _, entry := range e.entries {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) {
			e.Unset(name)
		}
	}
}

func (e *Env) record(c Change) {
	if i, changed := e.changeAt[c.Name]; changed {
		e.changes[i] = c
	} else {
		e.changeAt[c.Name] = len(e.changes)
		e.changes = append(e.changes, c)
	}
}

// Changes returns what was set or removed, in the order of first change.
func (e *Env) Changes() []Change { return e.changes }

// List returns the environment as exec takes it.
func (e *Env) List() []string {
	return slices.DeleteFunc(slices.Clone(e.entries), func(entry string) bool { return entry == "" })
}

// Check finds a variable that would make exec fail.
func (e *Env) Check() error {
	for _, c := range e.changes {
		if size := len(c.Name) + len(c.Value) + 2; size > MaxVariable {
			return fmt.Errorf("%s (%s) would take %d bytes, but Linux allows a variable %d", c.Name, c.Source, size, MaxVariable)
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
func Endpoint(host string, port int) string { return net.JoinHostPort(host, Number(port)) }
