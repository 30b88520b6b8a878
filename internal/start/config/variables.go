// An upper-case top-level key becomes a variable: each of a --config file, and otherwise only
// those that are overridden. One that exec would reject
// is left out with a warning, since the resolved file still holds it; a plain
// variable is in no file, so for that it is an error.

package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/environ"
)

// maxVariables is half of what exec takes in all under the usual 8 MiB stack limit.
const maxVariables = 1 << 20

// Var is a variable for the trainer.
type Var struct {
	Name, Value string
	Source      string // "command line", "RANKSHIM_OVERRIDES" or the file's name
	Overridden  bool   // false if it only came from the file
	Late        bool   // its value has placeholders
}

// Check tells why exec could not pass v on, if it could not.
func (v Var) Check() error {
	switch {
	case v.Name == "" || strings.ContainsAny(v.Name, "=\x00"):
		return errors.New("a variable needs a name, without = or NUL")
	case strings.Contains(v.Value, "\x00"):
		return errors.New("a variable cannot hold a NUL byte")
	case v.size() > environ.MaxVariable:
		return fmt.Errorf("a variable cannot hold more than %d KiB", environ.MaxVariable>>10)
	}
	return nil
}

func (v Var) size() int { return len(v.Name) + len(v.Value) + len("=\x00") }

func isVariableName(name string) bool {
	const capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return name != "" && strings.Contains(capitals, name[:1]) && strings.Trim(name, capitals+"0123456789_") == ""
}

// isExported leaves out PATH, which in a config is a path to data, and would hide every program.
func isExported(key string) bool { return isVariableName(key) && key != "PATH" }

// isLaunchVariable names what steers the launch itself, and so may be
// overridden whether or not the config has such a key.
func isLaunchVariable(name string) bool {
	return IsDeviceList(name) || name == "MASTER_ADDR" || name == "MASTER_PORT"
}

// IsDeviceList is true of the variables that choose a process's GPUs.
func IsDeviceList(name string) bool {
	return name == "CUDA_VISIBLE_DEVICES" || name == "HIP_VISIBLE_DEVICES" || name == "ROCR_VISIBLE_DEVICES" || name == "ZE_AFFINITY_MASK"
}

// variables keeps each name once, in the order of first mention.
type variables struct {
	order  []string
	byName map[string]variable
}

type variable struct {
	Var
	isKey  bool // its value is the config's
	shared bool // all nodes must have the same; see digest
}

func (vs *variables) set(v variable) {
	if vs.byName == nil {
		vs.byName = map[string]variable{}
	}
	if _, ok := vs.byName[v.Name]; !ok {
		vs.order = append(vs.order, v.Name)
	}
	vs.byName[v.Name] = v
}

func (vs *variables) setKey(v Var) {
	if isExported(v.Name) {
		v.Late = v.Late || vs.byName[v.Name].isKey && vs.byName[v.Name].Late // another of its entries may be
		vs.set(variable{Var: v, isKey: true})
	}
}

// finish takes the keys' values from the config.
func (vs *variables) finish(values *yaml.Node) (vars []Var, warnings []string) {
	const pointer = `is not exported, since %v; read it from the file named by RANKSHIM_RESOLVED_CONFIG`
	total, crowded, keys := 0, 0, index{}
	for _, name := range vs.order {
		v := vs.byName[name]
		var node *yaml.Node
		if v.isKey {
			_, node, _ = keys.entry(values, name)
			if node == nil { // it came through a << whose map has been replaced
				continue
			}
			v.Value = Text(node)
		}
		err := v.Check()
		switch {
		case !v.isKey:
			vars = append(vars, v.Var)
		case node.Tag == nullTag && isLaunchVariable(name):
			// Null means "not chosen", whereas an empty list would hide every GPU.
		case err != nil:
			warnings = append(warnings, fmt.Sprintf("%s "+pointer, brief(name), err))
		case total+v.size() > maxVariables && !v.Overridden:
			crowded++
			if crowded == 1 {
				reason := fmt.Sprintf("the config's variables pass %d MiB in all, and later keys may not be either", maxVariables>>20)
				warnings = append(warnings, fmt.Sprintf("%s "+pointer, brief(name), reason))
			}
		default:
			total += v.size() + 8 // exec also counts the pointer to it
			vars = append(vars, v.Var)
		}
	}
	return vars, warnings
}
