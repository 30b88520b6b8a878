// RANKSHIM_OVERRIDES holds overrides and nothing else, and is applied last.
// A lock is checked by comparing what it covers before and after those overrides,
// so no spelling gets around it: not a parent, a child, an anchor, --set or --env.

package config

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

func (r *resolver) applySweep() error {
	locks := make([]path, len(r.Locks))
	for i, name := range r.Locks {
		var err error
		if locks[i], err = r.lockedPath(name); err != nil {
			return fmt.Errorf("--lock %s: %w", brief(name), err)
		}
	}
	before := r.snapshots(locks)
	for _, edit := range r.sweep {
		if err := r.apply(edit, sweepVariable); err != nil {
			return fmt.Errorf("%s: %w", sweepVariable, err)
		}
	}
	for i, after := range r.snapshots(locks) {
		if after != before[i] {
			return fmt.Errorf("%s: %s changes %s, which is locked; take it out of the sweep or drop the --lock",
				sweepVariable, r.culprit(locks[i], before[i]).spelling(), brief(r.Locks[i]))
		}
	}
	return nil
}

// culprit finds an override that changes a locked path, by applying ever fewer of them.
func (r *resolver) culprit(lock path, before snapshot) Edit {
	var text source
	if r.doc != nil {
		text = r.doc.source
	}
	return r.sweep[sort.Search(len(r.sweep)-1, func(last int) bool {
		again := restarted(r.Request, text, r.values)
		_ = again.applyCommandLine() // all of these have been applied once
		for _, edit := range r.sweep[:last+1] {
			_ = again.apply(edit, sweepVariable)
		}
		return !slices.Equal(again.snapshots([]path{lock}), []snapshot{before})
	})]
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
			return nil, fmt.Errorf("%s is rankshim's flag, not an override; if the config has such a key, write --set %s",
				flag, brief(words.Quote(args[i][2:])))
		case IsKey(args[i]):
			edits = append(edits, Edit{Key, args[i][2:]})
			continue
		default:
			return nil, fmt.Errorf("%s is not an override; use --PATH=value, --set PATH=value or --env NAME=value, and quote spaces",
				brief(words.Quote(args[i])))
		}
		if !joined {
			i++
			if i == len(args) {
				return nil, fmt.Errorf("%s has nothing after it; write %[1]s NAME=value", flag)
			}
			text = args[i]
		}
		edits = append(edits, Edit{kind, text})
	}
	return edits, nil
}

// snapshot is what a lock covers, as the trainer would get it.
type snapshot struct {
	inFile digest
	// A plain variable with the name of the lock's first key. Under a lock on OPT.eps, --env OPT=x replaces that too.
	variable string
	isSet    bool
}

func (r *resolver) lockedPath(name string) (path, error) {
	v, exported := r.vars.byName[name]
	plain := exported && !v.isKey || isLaunchVariable(name) || r.found && isVariableName(name)
	if plain || r.doc == nil && name != "" && !strings.ContainsAny(name, "[=") {
		return path{name}, nil
	}
	p, rest, err := parsePath(name)
	switch {
	case err != nil:
	case rest != "":
		err = fmt.Errorf("a lock takes no value; remove %s", brief(rest))
	case r.doc != nil: // with no file, no override has a path
		_, err = r.doc.index.find(r.doc.tree, p)
	}
	if lack, ok := errors.AsType[*lack](err); ok {
		err = fmt.Errorf("%s %w; %s", r.File, err, lack.keys())
		if near := p.near(r.doc.values); near != nil {
			err = fmt.Errorf("%s %w; did you mean %s?", r.File, lack, words.Quote(near[0].String()))
		}
	}
	return p, err
}

// snapshots reads the file's values once, however many locks there are.
func (r *resolver) snapshots(locks []path) []snapshot {
	all := make([]snapshot, len(locks))
	if len(locks) == 0 || len(r.sweep) == 0 {
		return all
	}
	values, _ := r.currentValues() // resolve tells of a mistake
	keys, known := index{}, digests{}
	for i, p := range locks {
		if v, ok := r.vars.byName[p[0]]; ok && !v.isKey {
			all[i].variable, all[i].isSet = v.Value, true
		}
		if values == nil {
			continue
		}
		if node, err := keys.find(values, p); err == nil {
			all[i].inFile = known.of(node)
		}
	}
	return all
}
