// RANKSHIM_OVERRIDES holds overrides and nothing else, and is applied last.
// A lock is checked by comparing what it covers after each of those overrides,
// so no spelling gets around it: not a parent, a child, --set or --env.

package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

func (r *resolver) applySweep(edits []Edit) error {
	locks := make([]lock, len(r.Locks))
	for i, name := range r.Locks {
		var err error
		if locks[i], err = r.newLock(name); err != nil {
			return fmt.Errorf("--lock %s: %w", brief(name), err)
		}
	}
	for _, edit := range edits {
		for i := range locks {
			locks[i].before = r.covered(locks[i].path, edit)
		}
		if err := r.apply(edit, sweepVariable); err != nil {
			return fmt.Errorf("%s: %w", sweepVariable, err)
		}
		for _, l := range locks {
			if r.covered(l.path, edit) != l.before {
				return fmt.Errorf("%s: %s changes %s, which is locked; take it out of the sweep or drop the --lock",
					sweepVariable, edit.spelling(), brief(l.name))
			}
		}
	}
	return nil
}

func parseSweep(sweep string, flags []string) ([]Edit, error) {
	args, err := words.SplitOverrides(sweep)
	if err != nil {
		return nil, err
	}
	var edits []Edit
	for i := 0; i < len(args); i++ {
		flag, text, joined := strings.Cut(args[i], "=")
		kind := Set
		switch {
		case flag == "--set":
		case flag == "--env":
			kind = Env
		case IsKey(args[i]) && isFlag(flag[2:], flags):
			return nil, fmt.Errorf("%s is rankshim's flag, not an override; if the config has such a key, write --set %s", flag, brief(words.Quote(args[i][2:])))
		case IsKey(args[i]):
			edits = append(edits, Edit{Key, args[i][2:]})
			continue
		default:
			return nil, fmt.Errorf("%s is not an override; use --PATH=value, --set PATH=value or --env NAME=value, and quote spaces",
				brief(words.Quote(args[i])))
		}
		if !joined {
			if i++; i == len(args) {
				return nil, fmt.Errorf("%s has nothing after it; write %[1]s NAME=value", flag)
			}
			text = args[i]
		}
		edits = append(edits, Edit{kind, text})
	}
	return edits, nil
}

type lock struct {
	name   string
	path   path
	before snapshot
}

// snapshot is what a lock covers, as the trainer would get it.
type snapshot struct {
	inFile   string
	variable string
	exported bool
}

func (r *resolver) newLock(name string) (lock, error) {
	v, exported := r.vars.byName[name]
	plain := exported && v.node == nil || isLaunchVariable(name) || r.found && isVariableName(name)
	if plain || r.root == nil && name != "" && !strings.ContainsAny(name, "[=") {
		return lock{name: name, path: path{name}}, nil
	}
	p, rest, err := parsePath(name)
	switch {
	case err != nil:
	case rest != "":
		err = fmt.Errorf("a lock takes no value; remove %s", brief(rest))
	case r.root != nil: // with no file, no override has a path
		_, err = p.find(r.root)
	}
	if lack, ok := errors.AsType[*lack](err); ok {
		err = fmt.Errorf("%s %w; %s", r.File, err, lack.keys())
		if near := p.near(r.root); near != nil {
			err = fmt.Errorf("%s %w; did you mean %s?", r.File, lack, words.Quote(near[0].String()))
		}
	}
	return lock{name: name, path: p}, err
}

func (r *resolver) covered(p path, edit Edit) snapshot {
	var s snapshot
	if r.root != nil {
		if node, err := p.find(r.root); err == nil {
			s.inFile = fingerprint(node)
		}
	}
	// Under a lock on OPT["eps"] the variable OPT may change with another of
	// its entries, but --env would replace it whole.
	if v, ok := r.vars.byName[p[0]]; ok && (len(p) == 1 || edit.Kind == Env) {
		s.variable, s.exported = v.value(), true
	}
	return s
}
