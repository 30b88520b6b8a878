// Package torchrun translates torchrun's command line into rankshim's settings,
// for a rankshim that is run through a link of that name. An option is honoured,
// or ignored if that cannot change the run, or refused with the reason.
package torchrun

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Name is the link's.
const Name = "torchrun"

const help = `Usage: torchrun [OPTION ...] SCRIPT [ARG ...]

This is rankshim, run through a link named torchrun. It takes torchrun's options
and PET_ variables, and runs SCRIPT under PYTHON_EXEC or the python on PATH. Jobs
are not elastic. rankshim's own flags are given as variables, such as
RANKSHIM_DRY_RUN=1; see rankshim --help.

Options:
`

// Launch is a command line that has been read.
type Launch struct {
	*flags.Settings
	// Print, if set, is all that the line asks for: the help, or a completion script.
	Print string

	line
	nodes
	output
}

// Read returns all that it could read, and the first mistake.
func Read(args []string) (*Launch, error) {
	given, rest, problem := parse(args)
	l := &Launch{Settings: flags.FromEnv(), line: given}
	l.StandIn = &flags.StandIn{SetEnv: l.setEnv, Show: l.show}
	if l.has("help") || l.Help {
		l.Print = help
		for _, o := range options {
			l.Print += "  --" + o.name + "\n"
		}
		return l, nil
	} else if l.has("print-completion") {
		l.Print, problem = completion(l.line["print-completion"])
		return l, problem
	}
	const shutdown = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
	l.take("grace", value{shutdown, os.Getenv(shutdown)})
	l.take("grace", l.line["shutdown-timeout"])
	for _, name := range []string{"max-restarts", "virtual-local-rank", "nproc-per-node", "log-dir"} {
		l.take(name, l.line[name])
	}
	l.Workers, l.BindCPUs = cmp.Or(l.Workers, 1), l.BindCPUs || l.has("numa-binding")
	return l, cmp.Or(problem, l.refusal(), l.Finish(), l.takeNodes(), l.takeOutput(), l.takeScript(rest), l.Finish())
}

// take gives one of rankshim's flags an option's value, if there is one.
func (l *Launch) take(flag string, v value) {
	if v.text != "" {
		l.Set(flag, v.source, v.text)
	}
}

// Prepare does what must come before the rendezvous.
func (l *Launch) Prepare(limit waiting.Limit) error {
	if err := l.numberNode(limit); err != nil {
		return err
	}
	return l.keepLogs()
}

func (l line) refusal() error {
	for _, r := range []struct {
		name     string
		harmless []string
		why      string
	}{
		{"logs-specs", []string{"default"}, "it names a plug-in of torchrun's; use --log-dir"},
		{"event-log-handler", []string{"null"}, "rankshim has none of torchrun's events; set RANKSHIM_VERBOSE=1"},
		{"duplicate-stdout-filters", nil, useGrep},
		{"duplicate-stderr-filters", nil, useGrep},
		{"numa-binding", []string{"node", "socket", "exclusive", "core-complex"}, "the modes are node, socket, exclusive and core-complex"},
		{"signals-to-handle", []string{"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"},
			"rankshim passes on SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2, and no others"},
	} {
		if slices.ContainsFunc(flags.Split(l[r.name].text), func(item string) bool { return !slices.Contains(r.harmless, item) }) {
			return fmt.Errorf("%s is refused: %s", l[r.name], r.why)
		}
	}
	return nil
}

func (l *Launch) takeScript(rest []string) error {
	python := []string{cmp.Or(os.Getenv("PYTHON_EXEC"), "python"), "-u"}
	switch {
	case len(rest) == 0:
		return errors.New("no script; write, for example, torchrun --nproc-per-node=2 train.py")
	case l.has("run-path"):
	case l.has("no-python") && l.has("module"):
		return errors.New("--no-python and --module do not go together; remove one of them")
	case l.has("no-python"):
		python = nil
	case l.has("module"):
		python = append(python, "-m")
	}
	l.Command = slices.Concat(python, rest)
	return nil
}
