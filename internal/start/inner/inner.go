// Package inner is for a command that is itself a launcher, and starts workers of its own:
//
//	srun rankshim -- torchrun --nproc_per_node 8 train.py
//
// Left alone, such a launcher makes a separate job of each node. So it is told the job's shape
// by its own means, and where it has none, the job is refused. What the user gave wins.
// A launcher needs to be its node's only worker, so its rank is its node's too.
//
// To add one, write a file like torchrun.go, and add it to kinds.
package inner

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/script"
	"github.com/rankshim/rankshim/internal/sys/words"
)

var kinds = []*kind{&torchrun, &tune, &accelerate, &llamaFactory, &swift, &deepspeed, &horovod, &paddle, &colossalAI, &composer,
	&schedulers}

// A kind is one launcher. Only names is needed.
type kind struct {
	names []string // each a program or a Python module, and its subcommand if it has one
	bare  []string // its options that take no value
	// starts is false if, as it is used, it only runs the trainer in its own process.
	starts func(l *Launcher, n Node) bool
	// check says why it would not form one job of so many nodes.
	check func(l *Launcher, n Node, nodes int) (warning string, refusal error)
	// tell sets its variables, and returns the options to add.
	tell func(l *Launcher, env *environ.Env, s Shape) []string
}

// Launcher is one in a command.
type Launcher struct {
	*kind
	Name string // as it was typed, such as "accelerate launch"
	// Buried says that it is in a script, where no option can be added.
	Buried bool

	before  []string          // the command, up to and with Name
	options map[string]string // without dashes, and with _ for -
	rest    []string          // the trainer, and its arguments
	added   []string          // options that check has found it to need
	perNode int               // its workers on a node, if check has had to work that out
}

// Node is what a launcher will find on this node.
type Node struct {
	Env           *environ.Env
	GPUs          int
	NoAccelerator bool // of any make
	// Config returns the top-level values of a YAML file.
	Config func(path string) (map[string]string, error)
}

// Shape is the job, as one node is told it.
type Shape struct {
	Nodes, Rank int
	MasterAddr  string
	MasterPort  int
}

// Find returns the launchers that a command may run: its own program, or else those of its scripts.
func Find(command []string, scripts script.Scripts, n Node) (found []*Launcher) {
	starts := func(l *Launcher) bool { return l != nil && (l.starts == nil || l.starts(l, n)) }
	if l := parse(command); starts(l) {
		return []*Launcher{l}
	}
	for _, command := range scripts.Commands {
		if l := parse(command); starts(l) {
			l.Buried, found = true, append(found, l)
		}
	}
	return found
}

func parse(command []string) *Launcher {
	for _, at := range script.Programs(command) {
		name := filepath.Base(command[at])
		if script.IsPython(name) && script.Module(command[at:]) != "" {
			name, at = script.Module(command[at:]), at+slices.Index(command[at:], "-m")+1
		} else if script.IsPython(name) && at+1 < len(command) { // python /env/bin/torchrun
			name, at = filepath.Base(command[at+1]), at+1
		}
		withNext := name + " " + strings.Join(command[at+1:min(at+2, len(command))], "")
		for _, k := range kinds {
			if slices.Contains(k.names, name) {
				return k.read(name, command, at+1)
			} else if slices.Contains(k.names, withNext) {
				return k.read(withNext, command, at+2)
			}
		}
	}
	return nil
}

// read takes the options up to the trainer's name.
func (k *kind) read(name string, command []string, at int) *Launcher {
	l := &Launcher{kind: k, Name: name, before: command[:at], options: map[string]string{}, rest: command[at:]}
	for len(l.rest) > 0 && strings.HasPrefix(l.rest[0], "-") {
		option, value, joined := strings.Cut(l.rest[0], "=")
		option = strings.ReplaceAll(strings.TrimLeft(option, "-"), "-", "_")
		l.rest = l.rest[1:]
		if !joined && option != "" && !slices.Contains(k.bare, option) && len(l.rest) > 0 && !strings.HasPrefix(l.rest[0], "--") {
			value, l.rest = l.rest[0], l.rest[1:]
		}
		l.options[option] = value
	}
	return l
}

func (l *Launcher) has(options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { _, given := l.options[option]; return given })
}

// Check says why the launcher would not form one job of so many nodes.
func (l *Launcher) Check(n Node, nodes int) (warning string, refusal error) {
	if l.check == nil {
		return "", nil
	}
	return l.check(l, n, nodes)
}

// Tell gives the job's shape to a launcher that has passed Check, and returns the command to run.
func (l *Launcher) Tell(command []string, env *environ.Env, s Shape) []string {
	if l.tell == nil {
		return command
	}
	added := l.tell(l, env.From("for "+l.Name), s)
	if l.Buried {
		return command
	}
	return slices.Concat(l.before, added, command[len(l.before):])
}

// CountsGPUs is true if the number of its workers follows from the GPUs that it finds.
func (l *Launcher) CountsGPUs() bool {
	_, isNumber := words.Int(cmp.Or(l.options["nproc_per_node"], l.options["num_processes"]), 1, 1<<20)
	return !isNumber
}

// NamesNodes is true if the user has told it of other nodes.
func (l *Launcher) NamesNodes() bool {
	count := cmp.Or(l.options["nnodes"], l.options["num_machines"], "1")
	return count != "1" && !strings.HasPrefix(count, "1:") || l.has("hostfile", "ips")
}

// RunsPrograms is true if its workers need not be Python, and so may be containers. before is what wraps the launcher itself.
func (l *Launcher) RunsPrograms() (before []string, _ bool) { return l.before, l.has("no_python") }

// Trainer is the command that would run the trainer without the launcher.
func (l *Launcher) Trainer() string {
	switch {
	case len(l.rest) == 0 || l.kind == &llamaFactory || l.kind == &swift || l.kind == &tune:
		return "python TRAINER"
	case l.has("m", "module"):
		return "python -m " + l.rest[0] + " ..."
	case strings.HasSuffix(l.rest[0], ".py"):
		return "python " + l.rest[0] + " ..."
	}
	return l.rest[0] + " ..."
}

// separately ends each refusal.
const separately = ". For a separate job on each node, add --launcher=none"

// cannotBeTold is the refusal for a launcher that rankshim can only replace.
func (l *Launcher) cannotBeTold() error {
	return fmt.Errorf("%s cannot be told the job's nodes, so each would train alone; write rankshim --nproc-per-node=gpu -- %s%s",
		l.Name, l.Trainer(), separately)
}

// checkCount judges a number of nodes that the user gave, which may be a range or a shell's variable.
func (l *Launcher) checkCount(source, count string, nodes int) (warning string, refusal error) {
	first, last, isRange := strings.Cut(count, ":")
	least, isNumber := words.Int(first, 1, 1<<20)
	most := least
	if isRange {
		most, isNumber = words.Int(last, 1, 1<<20)
	}
	switch {
	case !isNumber || least <= nodes && nodes <= most:
		return "", nil
	case most == 1:
		return "", fmt.Errorf("%s has %s=%s, so each of the %d nodes would train alone; remove that, and rankshim gives the number%s",
			l.Name, source, count, nodes, separately)
	}
	return fmt.Sprintf("%s has %s=%s, but the job has %d nodes; remove that, and rankshim gives the number", l.Name, source, count, nodes),
		nil
}
