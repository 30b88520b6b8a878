// The config among the trainer's arguments: which file it is, if --config does not
// say, and which arguments name it.

package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A use is an argument that ends in a path.
type use struct{ arg, path string }

// uses lists what may be a path in each argument: all of it, or what follows an =.
func uses(args []string) (all []use) {
	for _, arg := range args {
		for path, more := arg, true; more; _, path, more = strings.Cut(path, "=") {
			all = append(all, use{arg, path})
		}
	}
	return all
}

func usesOf(file string, args []string) (found []use) {
	own, err := os.Stat(file)
	for _, u := range uses(args) {
		if info, _ := os.Stat(u.path); err == nil && info != nil && os.SameFile(own, info) {
			found = append(found, u)
		}
	}
	return found
}

// configsAmong lists each file once, whatever the paths to it.
func configsAmong(args []string) (files, absent []string) {
	var seen []os.FileInfo
	for _, u := range uses(args) {
		if !slices.Contains([]string{".yaml", ".yml", ".json", ".toml"}, strings.ToLower(filepath.Ext(u.path))) {
			continue
		}
		info, err := os.Stat(u.path)
		switch {
		case err != nil || !info.Mode().IsRegular():
			if !strings.Contains(u.path, "=") {
				absent = append(absent, brief(u.path))
			}
		case !slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
			files, seen = append(files, u.path), append(seen, info)
		}
	}
	return files, absent
}

// resolveAmongArgs takes the one file that has the keys. first is an edit that needs one.
func resolveAmongArgs(req Request, sweep []Edit, first Edit) (*Result, error) {
	files, absent := configsAmong(req.Args)
	var result *Result
	var problem error
	var fit, unfit []string
	unknown := &UnknownKey{Edit: first}
	for _, file := range files {
		req.File = file
		r := &resolver{Request: req, found: true}
		resolved, err := r.resolve(sweep)
		key, lacks := errors.AsType[*UnknownKey](err)
		switch {
		case len(files) == 1:
			return resolved, err
		case lacks:
			unknown.Edit, unknown.Hinted = key.Edit, unknown.Hinted || key.Hinted
			fallthrough
		case r.root == nil:
			unfit = append(unfit, "\n  "+err.Error())
		default:
			fit, result, problem = append(fit, file), resolved, err
		}
	}
	switch {
	case len(fit) == 1:
		return result, problem
	case len(fit) > 1:
		return nil, fmt.Errorf("%s: the overrides fit each of %s; choose one with --config FILE", first.spelling(), strings.Join(fit, " and "))
	case len(files) > 0:
		unknown.text = "no one file among the command's arguments has all the keys:" + strings.Join(unfit, "")
	case len(absent) > 0:
		unknown.text = fmt.Sprintf("%s: there is no config to change, since the command's %s is no file here; correct that, or name the config with --config FILE",
			first.spelling(), strings.Join(absent, " or "))
	default:
		unknown.text = first.spelling() + ": there is no config to change, since no argument of the command is a YAML, JSON or TOML file; " +
			"name one with --config FILE, use --env for a variable, or put the trainer's own flags after its command"
	}
	return nil, unknown
}
