package main

// What the options mean. A bad value is an error, never a quiet default.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/config"
	"github.com/rankshim/rankshim/internal/framework"
	"github.com/rankshim/rankshim/internal/hostlist"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/words"
)

// Values of settings.nproc other than a count.
const (
	onePerTask     = 0
	onePerGPU      = -1
	onePerGPUOrOne = -2 // Kubeflow's "auto"
)

type settings struct {
	help, version, dryRun, check, json bool
	verbose, quiet, strict             bool

	timeout                         time.Duration
	masterAddr                      string
	masterPort                      int
	iface, dir, launcher, secret    string
	config                          config.Request
	expand, rankArgs, virtual, bind bool
	frameworks                      []string

	supervise               bool
	nproc, nnodes, nodeRank int // nodeRank is -1 if not given
	grace                   time.Duration
	maxRestarts             int
	logDir                  string
	tag                     bool
	show                    []int // nil for all

	servers      int
	roleCommands map[plan.Role][]string
	heterCounts  []int
	heterDevices []string
	launchFile   string

	command []string
}

// supervised is true of every flag that only a supervisor can honour.
func (s *settings) supervised() bool {
	return s.supervise || s.nproc != onePerTask || s.maxRestarts > 0 || s.logDir != "" || s.tag || s.show != nil ||
		s.servers > 0 || s.launchFile != "" || s.needs().Scheduler
}

func (s *settings) needs() framework.Framework {
	set, _ := framework.Choose(s.frameworks) // readSettings has told of a bad name
	return set.Needs()
}

// readSettings returns all that it could read, and the first mistake.
func readSettings(args []string) (*settings, error) {
	o, err := readOptions(args)
	p := parser{err}
	s := &settings{
		help: p.bool(o.help), version: p.bool(o.version), dryRun: p.bool(o.DryRun), check: p.bool(o.Check), json: p.bool(o.JSON),
		verbose: p.bool(o.Verbose), quiet: p.bool(o.Quiet), strict: p.bool(o.Strict),

		timeout:    p.duration(o.Timeout, time.Millisecond, 10*time.Minute),
		masterAddr: strings.Trim(o.MasterAddr.text, "[]"), masterPort: p.int(o.MasterPort, 1, 65535, 0),
		iface: o.Interface.text, dir: o.RendezvousDir.text, launcher: o.Launcher.text, secret: o.Secret,

		config: config.Request{File: o.Config.text, Edits: o.edits, Sweep: o.Overrides, Locks: o.locks},
		expand: p.bool(o.Expand), rankArgs: p.bool(o.RankArgs), frameworks: o.frameworks,
		virtual: p.bool(o.VirtualLocalRank), bind: p.bool(o.BindCpus),

		supervise: p.bool(o.Supervise), nproc: p.nproc(o.NprocPerNode),
		nnodes: p.int(o.Nnodes, 1, 1<<20, 0), nodeRank: p.int(o.NodeRank, 0, 1<<20, -1),
		grace: p.duration(o.Grace, 0, 30*time.Second), maxRestarts: p.int(o.MaxRestarts, 0, 1<<20, 0),
		logDir: o.LogDir.text, tag: p.bool(o.TagOutput), show: p.ranges(o.ShowRanks),

		servers: p.int(o.Servers, 0, plan.MaxProcesses, 0), roleCommands: p.roleCommands(o.roleCommands),
		heterDevices: split(o.HeterDevices.text), launchFile: o.LaunchFile.text,

		command: o.command,
	}
	if s.frameworks == nil {
		s.frameworks = split(o.Framework)
	}
	for _, count := range split(o.HeterWorkers.text) {
		o.HeterWorkers.text = count
		s.heterCounts = append(s.heterCounts, p.int(o.HeterWorkers, 1, plan.MaxProcesses, 0))
	}
	return s, cmp.Or(p.err, s.conflict())
}

// split takes commas, and the semicolons of Paddle's launcher.
func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}

func (s *settings) conflict() error {
	if _, err := framework.Choose(s.frameworks); err != nil {
		return err
	}
	heter := len(s.heterCounts)+len(s.heterDevices) > 0
	switch {
	case len(s.command) == 0 && !s.check && !s.dryRun:
		return errors.New("no command; write, for example, srun rankshim -- python train.py, or see rankshim --help")
	case s.json && !s.check && !s.dryRun:
		return errors.New("--json is for --dry-run and --check; add one of them")
	case s.launchFile != "" && (s.servers > 0 || heter):
		return errors.New("--launch-file gives the roles; remove --servers and the --heter flags, or the file")
	case s.servers > 0 && !s.needs().Servers:
		return errors.New("--servers needs a framework that has them; add --framework=dmlc, paddle or tensorflow")
	case heter && (!s.needs().Heter || s.servers == 0):
		return errors.New("--heter-workers is for Paddle's parameter server; add --framework=paddle and --servers")
	case len(s.heterCounts) != len(s.heterDevices):
		return errors.New("--heter-workers and --heter-devices need one entry each for every stage, as in 2,4 and gpu,cpu")
	case len(s.roleCommands) > 0 && s.servers == 0 && s.launchFile == "" && !s.needs().Scheduler:
		return errors.New("--role-command has no role to apply to; add --framework and --servers")
	}
	for _, device := range s.heterDevices {
		if !slices.Contains([]string{"cpu", "gpu", "xpu"}, device) {
			return fmt.Errorf("--heter-devices has %q; each must be cpu, gpu or xpu", device)
		}
	}
	return nil
}

// A parser remembers its first error and gives the default.
type parser struct{ err error }

func (p *parser) reject(o option, want string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s=%q is not %s", o.name(), o.text, want))
}

func (p *parser) bool(o option) bool {
	switch strings.ToLower(o.text) {
	case "1", "true", "yes", "on":
		return true
	case "", "0", "false", "no", "off":
	default:
		p.reject(o, "true or false")
	}
	return false
}

// int is decimal: 010 is ten.
func (p *parser) int(o option, low, high, unset int) int {
	if o.text == "" && !o.fromFlag {
		return unset
	}
	n, err := strconv.ParseUint(o.text, 10, 31)
	if err != nil || int(n) < low || int(n) > high {
		p.reject(o, fmt.Sprintf("a whole number from %d to %d", low, high))
		return unset
	}
	return int(n)
}

func (p *parser) nproc(o option) int {
	if o.text == "gpu" {
		return onePerGPU
	}
	var count parser
	n := count.int(o, 1, plan.MaxProcesses, onePerTask)
	if count.err != nil {
		p.reject(o, fmt.Sprintf("gpu or a whole number from 1 to %d", plan.MaxProcesses))
	}
	return n
}

func (p *parser) duration(o option, least, unset time.Duration) time.Duration {
	if o.text == "" && !o.fromFlag {
		return unset
	}
	text := o.text
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < least {
		p.reject(o, "a length of time such as 90, 90s or 10m")
		return unset
	}
	return d
}

func (p *parser) ranges(o option) []int {
	if o.text == "" && !o.fromFlag {
		return nil
	}
	list, err := hostlist.ParseRanges(o.text)
	if err != nil || len(list) == 0 {
		p.reject(o, "a list of ranks such as 0 or 0,4-7")
	}
	return list
}

func (p *parser) roleCommands(list []string) map[plan.Role][]string {
	commands := map[plan.Role][]string{}
	for _, text := range list {
		role, command, _ := strings.Cut(text, "=")
		argv, err := words.Split(command)
		if err != nil {
			p.err = cmp.Or(p.err, fmt.Errorf("--role-command %s: %w", role, err))
		} else if !slices.Contains([]plan.Role{plan.Worker, plan.Server, plan.Scheduler, plan.Heter}, plan.Role(role)) || len(argv) == 0 {
			p.reject(option{text, true, "role-command"}, "ROLE=COMMAND for the role server, scheduler, heter or worker")
		}
		commands[plan.Role(role)] = argv
	}
	return commands
}
