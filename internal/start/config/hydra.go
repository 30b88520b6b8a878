// Hydra merges the files of a config's defaults list in order, and _self_ stands for the config
// itself. A file that comes after _self_ would undo an override, so that is refused.
//
//	defaults:
//	  - _self_
//	  - model: small    # model/small.yaml sets model.lr last

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// A hydraFile is one that a defaults list names.
type hydraFile struct {
	name  string    // such as model/small
	under path      // where its keys go
	doc   *document // nil if it is not beside the config
}

func hydraDefaults(values *yaml.Node) []*yaml.Node {
	if _, list, _ := (index{}).entry(values, "defaults"); list != nil && list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return nil
}

func (r *resolver) checkHydra(defaults []*yaml.Node) error {
	self := slices.IndexFunc(defaults, func(n *yaml.Node) bool { return n.Value == "_self_" })
	if self < 0 || len(r.paths) == 0 { // without _self_, Hydra merges the config last
		return nil
	}
	for _, entry := range defaults[self+1:] {
		for _, file := range r.hydraFiles(entry) {
			if at := slices.IndexFunc(r.paths, file.maySet); at >= 0 {
				edit := r.paths[at]
				_, value, _ := strings.Cut(edit.Text, "=")
				return fmt.Errorf("%s would be lost, since the defaults of %s merge %s after _self_; "+
					"put Hydra's own override after the trainer's command: %s",
					edit.spelling(), r.File, file.name, words.Quote("++"+strings.Join(edit.path, ".")+"="+value))
			}
		}
	}
	return nil
}

// maySet counts all of a group's section as its own, since the trainer may choose another of its files.
func (f hydraFile) maySet(edit editedPath) bool {
	shared := min(len(f.under), len(edit.path))
	switch {
	case edit.path[0] == "defaults":
		return false
	case len(f.under) > 0:
		return slices.Equal(f.under[:shared], edit.path[:shared])
	}
	return f.doc != nil && f.doc.index.has(f.doc.values, edit.path)
}

// hydraFiles reads "base", "model: small", "optional db@store: [a, b]" and the like.
func (r *resolver) hydraFiles(entry *yaml.Node) (files []hydraFile) {
	key, options := entry.Value, []*yaml.Node{scalar(strTag, "")}
	if entry.Kind == yaml.MappingNode && len(entry.Content) == 2 {
		key, options = entry.Content[0].Value, entry.Content[1:]
		if options[0].Kind == yaml.SequenceNode {
			options = options[0].Content
		}
	}
	if strings.HasPrefix(key, "override ") { // it changes a choice, and not the order
		return nil
	}
	key = strings.TrimPrefix(key, "optional ")
	if chosen := words.Value(r.Args, key); chosen != "" {
		options = []*yaml.Node{scalar(strTag, chosen)}
	}
	group, section, _ := strings.Cut(key, "@")
	for _, option := range options {
		if option.Tag == nullTag {
			continue
		}
		f := hydraFile{name: strings.TrimPrefix(filepath.Join(group, option.Value), "/")}
		file := filepath.Join(filepath.Dir(r.File), strings.TrimSuffix(f.name, ".yaml")+".yaml")
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			f.doc, _ = load(file) // Hydra tells of a mistake
		}
		f.under = f.section(section)
		files = append(files, f)
	}
	return files
}

// section is that of the list's entry, or else that of the file's "# @package" line, or else its folder.
func (f hydraFile) section(listed string) path {
	name := listed
	if f.doc != nil && listed == "" {
		_, header, _ := strings.Cut(f.doc.text, "@package ")
		name = strings.TrimSpace(header[:lineEnd(header, 0)])
	}
	if name == "" || name == "_group_" {
		name = filepath.Dir(f.name)
	}
	steps := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '/' })
	return slices.DeleteFunc(steps, func(step string) bool { return step == "_global_" || step == "_here_" })
}
