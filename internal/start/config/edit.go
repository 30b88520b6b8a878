// One override, and what it does to the file's tree and to the variables.

package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kind tells which flag an Edit came from.
type Kind int

const (
	Key Kind = iota // LR=1e-4 or optim.lr=1: the argument less its leading --
	Set             // a.b[0].c=value, or +a.new=value
	Env             // NAME=value
)

// Edit is one override as the user typed it.
type Edit struct {
	Kind Kind
	Text string
}

// IsKey reports whether an argument that is no flag is an override. One in upper
// case is even without a value, which Resolve then explains.
func IsKey(arg string) bool {
	text, ok := strings.CutPrefix(arg, "--")
	return ok && (strings.Index(text, "=") > 0 || isUpperCase(text))
}

// isUpperCase looks at the first name of a path.
func isUpperCase(text string) bool {
	name := text[:strings.IndexAny(text+"=", "=[.")]
	return name != "" && 'A' <= name[0] && name[0] <= 'Z' && name == strings.ToUpper(name)
}

// isPlain is true of --KEY=value, which is a variable if no config has that key.
func (e Edit) isPlain() bool {
	name, _, _ := strings.Cut(e.Text, "=")
	return e.Kind == Key && isUpperCase(name) && !strings.ContainsAny(name, "[.")
}

// MayBeFlag is true of a --name=value that is not in upper case.
func (e Edit) MayBeFlag() bool { return e.Kind == Key && !isUpperCase(e.Text) }

func (e Edit) needsFile() bool { return e.Kind != Env && !e.isPlain() }

func (e Edit) flag() string { return [...]string{Key: "--", Set: "--set ", Env: "--env "}[e.Kind] }

// spelling is the edit as it was on the command line, for messages.
func (e Edit) spelling() string { return e.flag() + brief(e.Text) }

// adds is true of --set +PATH=value.
func (e Edit) adds() bool { return e.Kind == Set && strings.HasPrefix(e.Text, "+") }

// path is the key that the edit most likely names, before any file is known. It is never empty.
func (e Edit) path() path {
	text := e.Text
	if e.adds() {
		text = text[1:]
	}
	p, _, err := parsePath(text)
	if err != nil { // apply tells of it
		return path{text}
	}
	p[len(p)-1] = strings.TrimSuffix(p[len(p)-1], ":")
	return p
}

func (r *resolver) apply(edit Edit, source string) error {
	if r.awaitsCheckpoint(edit) {
		return nil
	}
	var err error
	if edit.Kind == Env {
		err = r.setVariable(edit, edit.Text, source)
	} else {
		err = r.setKey(edit, source)
	}
	if lack, ok := errors.AsType[*lack](err); ok {
		return r.explain(edit, lack)
	} else if err != nil {
		return fmt.Errorf("%s: %w", edit.spelling(), err)
	}
	r.applied = append(r.applied, Override{edit.flag() + edit.Text, source})
	return nil
}

func (r *resolver) setVariable(edit Edit, text, source string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("no value; write it as NAME=value")
	}
	v := Var{Name: name, Value: value, Source: source, Overridden: true, Late: r.placeholders(value) != nil}
	if err := v.Check(); err != nil {
		return err
	}
	// A node's own line may give it, say, its own network interface with --env.
	r.vars.set(variable{Var: v, shared: (edit.Kind != Env || source == sweepVariable) && !isLaunchVariable(name)})
	return nil
}

func (r *resolver) has(p path) bool { return r.doc != nil && r.doc.index.has(r.doc.tree, p) }

func (r *resolver) setKey(edit Edit, source string) error {
	typed := edit.Text
	// A key of the file that starts with + keeps it.
	adds := edit.adds() && !r.has(path{typed[:strings.IndexAny(typed+"=", "=[.")]})
	if adds {
		typed = typed[1:]
	}
	p, rest, err := parsePath(typed)
	if err != nil {
		return err
	}
	ownType := r.cutColon(p, typed, rest)
	text, ok := strings.CutPrefix(strings.TrimPrefix(rest, ":"), "=")
	switch {
	case !ok:
		return fmt.Errorf("no value; write it as one word, %s=VALUE", edit.spelling())
	case edit.isPlain() && (r.found || isLaunchVariable(p[0])) && !r.has(p):
		if !isVariableName(p[0]) {
			return errors.New("a key holds only A-Z, 0-9 and _; use --env for other names")
		}
		return r.setVariable(edit, p[0]+"="+text, source)
	}
	node, err := r.doc.reach(p, adds)
	if err != nil {
		return err
	}
	if r.first[node] == nil {
		r.first[node] = typeOf(node)
	}
	old := r.first[node]
	if len(p) == 1 && IsDeviceList(p[0]) && old.Tag == intTag {
		old = scalar(strTag, "") // the file's 0 is a list of one, which 0,1 may replace
	}
	if ownType || isUndecided(old) {
		old = scalar(nullTag, "null")
	}
	value, err := r.newValue(edit, text, old)
	if err != nil {
		return err
	}
	if ownType {
		r.first[node] = value
	}
	r.doc.replace(node, stated(value))
	r.paths = append(r.paths, editedPath{edit, p})
	names := r.placeholders(text)
	r.named = append(r.named, names...)
	r.vars.setKey(Var{Name: p[0], Source: source, Overridden: true, Late: names != nil && r.values == nil})
	return nil
}

// cutColon reports whether the override has := for =, and takes the colon off the
// path's last name. A key of the file that ends in a colon keeps it.
func (r *resolver) cutColon(p path, text, rest string) bool {
	last := &p[len(p)-1]
	if rest == "" || !strings.HasSuffix(strings.TrimSuffix(text, rest), ":") {
		return strings.HasPrefix(rest, ":=")
	}
	if r.has(p) {
		return false
	}
	*last = strings.TrimSuffix(*last, ":")
	return true
}

func (r *resolver) newValue(edit Edit, text string, old *yaml.Node) (value *yaml.Node, err error) {
	if r.placeholders(text) != nil {
		value, err = r.fill(text, old)
	} else {
		value, err = convert(text, old)
	}
	switch {
	case errors.As(err, new(mismatch)):
		retyped := Edit{edit.Kind, strings.TrimSuffix(edit.Text, "="+text) + ":=" + text}
		return nil, fmt.Errorf("%w; for a value of another type, write %s", err, retyped.spelling())
	case err != nil:
		return nil, err
	case old.Tag == nullTag && value.Tag == strTag && value.Style == 0 && looksLikeCode(text):
		r.notes = addRemark(r.notes, edit.spelling()+" gives a string, since nothing is evaluated; "+
			"write the result, or put the value in quotes")
	}
	if r.doc.format == formatTOML {
		err = checkTOML(value)
	}
	return value, err
}
