package main

// The command line and its twin variables, as text. settings.go gives the text
// its types. A mistake does not stop the reading, because the flags after it
// may say how to reach the other ranks and tell them.

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"github.com/spf13/pflag"

	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/words"
)

// An option is the text of a flag that takes one value or none.
type option struct {
	text     string
	fromFlag bool
	flag     string
}

// Decode takes the twin variable, and Set the flag.
func (o *option) Decode(text string) error { o.text = text; return nil }
func (o *option) Set(text string) error    { o.text, o.fromFlag = text, true; return nil }
func (o *option) String() string           { return o.text }
func (o *option) Type() string             { return "string" }

// name is what the user called it.
func (o *option) name() string {
	if o.fromFlag {
		return "--" + o.flag
	}
	return twin(o.flag)
}

func twin(flag string) string {
	return "RANKSHIM_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// options has a field for each twin variable, named as envconfig expects.
type options struct {
	DryRun, Check, JSON, Verbose, Quiet, Strict                         option `split_words:"true"`
	Timeout, MasterAddr, MasterPort, Interface, RendezvousDir, Launcher option `split_words:"true"`
	Config, Expand, RankArgs, VirtualLocalRank, BindCpus                option `split_words:"true"`
	NprocPerNode, Supervise, Nnodes, NodeRank, Grace, MaxRestarts       option `split_words:"true"`
	LogDir, TagOutput, ShowRanks                                        option `split_words:"true"`
	Servers, HeterWorkers, HeterDevices, LaunchFile                     option `split_words:"true"`
	Secret, Overrides, Framework                                        string

	help, version                   option
	edits                           []config.Edit
	locks, frameworks, roleCommands []string
	command                         []string
}

// A flag has an option, or else may be repeated and has add.
type flag struct {
	group, name, arg, help string
	option                 *option
	add                    func(string)
}

func (o *options) flags() []flag {
	one := func(name, arg string, to *option, help string) flag {
		to.flag = name
		return flag{name: name, arg: arg, help: help, option: to}
	}
	many := func(name, arg string, to *[]string, help string) flag {
		return flag{name: name, arg: arg, help: help, add: func(text string) { *to = append(*to, text) }}
	}
	edit := func(name, arg string, kind config.Kind, help string) flag {
		return flag{name: name, arg: arg, help: help, add: func(text string) { o.edits = append(o.edits, config.Edit{Kind: kind, Text: text}) }}
	}
	group := func(name string, first flag) flag { first.group = name; return first }
	return []flag{
		group("Look", one("help", "", &o.help, "show this help")),
		one("version", "", &o.version, "show the version and the kind of build"),
		one("dry-run", "", &o.DryRun, "show what would start here; use no network"),
		one("check", "", &o.Check, "meet for real, show the job as a table, start nothing"),
		one("json", "", &o.JSON, "print --dry-run or --check as JSON"),
		one("verbose", "", &o.Verbose, "tell each step on stderr"),
		one("quiet", "", &o.Quiet, "print no warnings"),
		one("strict", "", &o.Strict, "let a warning stop the job before it starts"),

		group("Meet", one("timeout", "TIME", &o.Timeout, "wait this long for all ranks (default 10m)")),
		one("master-addr", "HOST", &o.MasterAddr, "keep and prove this MASTER_ADDR"),
		one("master-port", "PORT", &o.MasterPort, "keep and prove this MASTER_PORT"),
		one("interface", "NAME|CIDR", &o.Interface, "put the master address on this network"),
		one("rendezvous-dir", "DIR", &o.RendezvousDir, "find rank 0 through this shared directory"),
		one("launcher", "NAME", &o.Launcher, "read this launcher's variables, or none"),

		group("Configure", edit("env", "NAME=value", config.Env, "set a variable of any name")),
		one("config", "FILE", &o.Config, "take the keys and their defaults from YAML or JSON"),
		edit("set", "PATH=value", config.Set, "override a key of any case, as in a.b[0].c=1"),
		many("lock", "KEY", &o.locks, "forbid RANKSHIM_OVERRIDES to change this key"),
		one("expand", "", &o.Expand, "replace {RANK} and the like in the arguments"),
		one("rank-args", "", &o.RankArgs, "give the trainer --rank and --world-size"),
		many("framework", "NAME", &o.frameworks, "add what this framework needs"),

		group("Place", one("virtual-local-rank", "", &o.VirtualLocalRank, "show each rank only its GPU, with LOCAL_RANK=0")),
		one("bind-cpus", "", &o.BindCpus, "give each rank its own CPUs, near its GPU"),

		group("Supervise", one("nproc-per-node", "N|gpu", &o.NprocPerNode, "start N workers, or one per GPU, and supervise them")),
		one("supervise", "", &o.Supervise, "stay, and end the job at the first failure"),
		one("nnodes", "N", &o.Nnodes, "the number of nodes, where there is no launcher"),
		one("node-rank", "N", &o.NodeRank, "this node's number among them, from 0"),
		one("grace", "TIME", &o.Grace, "wait this long between TERM and KILL (default 30s)"),
		one("max-restarts", "N", &o.MaxRestarts, "restart the whole job up to N times"),
		one("log-dir", "DIR", &o.LogDir, "keep each rank's output and the verdict here"),
		one("tag-output", "", &o.TagOutput, "put rank and host before each line"),
		one("show-ranks", "RANKS", &o.ShowRanks, "show only these ranks' stdout, as in 0,4-7"),

		group("Roles", one("servers", "N", &o.Servers, "add N parameter servers to the job")),
		many("role-command", "ROLE=COMMAND", &o.roleCommands, "run another command as server, scheduler or heter"),
		one("heter-workers", "N,...", &o.HeterWorkers, "Paddle's workers in each further stage"),
		one("heter-devices", "TYPE,...", &o.HeterDevices, "cpu, gpu or xpu for each further stage"),
		one("launch-file", "FILE", &o.LaunchFile, "take the roles from a Hetu or PaddleRec file"),
	}
}

// readOptions returns all that it could read, and the first mistake.
func readOptions(args []string) (*options, error) {
	o := new(options)
	var problem error
	if slices.ContainsFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RANKSHIM_") }) { // it is slow
		problem = envconfig.Process("rankshim", o)
	}

	set := pflag.NewFlagSet("rankshim", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	var names []string
	for _, f := range o.flags() {
		names = append(names, f.name)
		if f.option == nil {
			set.Func(f.name, f.help, func(text string) error { f.add(text); return nil })
		} else if added := set.VarPF(f.option, f.name, "", f.help); f.arg == "" {
			added.NoOptDefVal = "true"
		}
	}

	// pflag gets one flag at a time, so that overrides keep their place among them.
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		name, _, joined := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
		known, take := set.Lookup(name), 1
		var err error
		switch {
		case args[0] == "-h":
			err = set.Set("help", "true")
		case config.IsKey(args[0]):
			o.edits = append(o.edits, config.Edit{Kind: config.Key, Text: args[0][2:]})
		case known == nil:
			err = unknownFlag(args[0], name, names)
		case joined || known.NoOptDefVal != "":
			err = set.Parse(args[:1])
		case len(args) == 1 || strings.HasPrefix(args[1], "--"):
			err = fmt.Errorf("%s needs a value, as in %[1]s=%s", args[0], o.argOf(name))
		default:
			take, err = 2, set.Parse(args[:2])
		}
		problem, args = cmp.Or(problem, err), args[take:]
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	o.command = args
	return o, problem
}

func (o *options) argOf(name string) string {
	for _, f := range o.flags() {
		if f.name == name {
			return f.arg
		}
	}
	return ""
}

// torchrunFlags are those that a converted script may still have.
var torchrunFlags = []string{
	"standalone", "rdzv-backend", "rdzv-endpoint", "rdzv-id", "rdzv-conf", "no-python", "monitor-interval", "start-method",
}

func unknownFlag(arg, name string, known []string) error {
	shown, _, _ := strings.Cut(arg, "=")
	name = strings.TrimLeft(name, "-")
	for _, theirs := range torchrunFlags {
		if theirs == strings.ReplaceAll(name, "_", "-") {
			return fmt.Errorf("%s is torchrun's flag, and rankshim does not need it; remove it", shown)
		}
	}
	if name == "m" || name == "module" {
		return fmt.Errorf("unknown flag %s; give the whole command, as in rankshim -- python -m MODULE", shown)
	}
	if name == "secret" {
		return fmt.Errorf("unknown flag %s; set RANKSHIM_SECRET, which other users cannot see", shown)
	}
	if near := words.Nearest(name, known); near != "" {
		return fmt.Errorf("unknown flag %s; did you mean --%s?", shown, near)
	}
	return fmt.Errorf("unknown flag %s; the trainer's flags go after its command, and overrides are upper case, as in --%s=value",
		shown, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}
