package main

// --dry-run: the same values that a real run would use, printed.

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type dryRun struct {
	Launcher  string          `json:"launcher"`
	Node      string          `json:"node"`
	Task      int             `json:"task"`
	Tasks     int             `json:"tasks"`
	Config    string          `json:"config,omitempty"`
	Changes   []config.Change `json:"changes,omitempty"`
	Processes []dryProcess    `json:"processes"`
	Warnings  []string        `json:"warnings"`
}

type dryProcess struct {
	Runner    string        `json:"runner,omitempty"`
	Role      string        `json:"role"`
	Index     int           `json:"index"`
	Command   []string      `json:"command"`
	CPUs      []int         `json:"cpus,omitempty"`
	Variables []dryVariable `json:"variables"`

	name string
}

type dryVariable struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Source  string `json:"source"`
	Pending bool   `json:"pending,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

func showDryRun(l *start.Launch, spec *spec.Spec) error {
	d := dryRun{Launcher: spec.ID.Launcher, Node: spec.ID.Node, Task: spec.ID.Rank, Tasks: spec.ID.Size, Warnings: []string{}}
	var advice []string // warnings that --strict does not make fatal, as in a real run
	for i, runner := range spec.Runners {
		placement, warnings, err := spec.PlanLocally(i)
		if err != nil {
			return err
		}
		if spec.Checkpoint != "" {
			if placement.Checkpoint, err = supervise.FirstCheckpoint(spec, placement); err != nil {
				return fmt.Errorf("--checkpoint %w", err)
			}
		}
		if placement, err = start.Deliver(spec, placement, l.Limit); err != nil {
			return err
		}
		if c := placement.Config; c != nil {
			d.Config, d.Changes = c.File, c.Changes()
		}
		trainers, err := spec.Trainers(placement)
		if err != nil {
			return err
		}
		for _, t := range trainers {
			d.Processes, advice = append(d.Processes, newDryProcess(runner.Name, t, spec.BindCPUs)), append(advice, t.Warnings...)
		}
		d.Warnings = append(d.Warnings, warnings...)
	}
	text := words.Printable(d.String())
	if l.JSON {
		text = words.JSON(d)
	}
	if err := output(text); err != nil {
		return err
	}
	l.Tell(advice, spec.Resources.Notes)
	return l.Warn(d.Warnings, nil)
}

func newDryProcess(runner string, t spec.Trainer, bind bool) dryProcess {
	d := dryProcess{Runner: runner, Role: string(t.Role), Index: t.Index, Command: append([]string{}, t.Argv...), name: t.String()}
	if bind {
		d.CPUs = t.CPUs
	}
	for _, c := range t.Env.Changes() {
		if c.Name != "RANKSHIM_PARENT" { // private, and made from pending values
			d.Variables = append(d.Variables, dryVariable{c.Name, c.Value, c.Source, strings.Contains(c.Value, environ.Pending), c.Removed})
		}
	}
	return d
}

func (d dryRun) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "launcher %s: task %d of %d, on %s\n", d.Launcher, d.Task, d.Tasks, d.Node)
	if d.Changes != nil {
		fmt.Fprintf(&text, "\nchanges to %s:\n", d.Config)
	}
	for _, c := range d.Changes {
		fmt.Fprintf(&text, "  %s: %.200s -> %.200s\n", c.Path, cmp.Or(c.Old, "(absent)"), c.New)
	}
	for _, p := range d.Processes {
		fmt.Fprintf(&text, "\n%s:", strings.TrimSpace(p.Runner+" "+p.name))
		for _, arg := range p.Command {
			text.WriteString(" " + words.Quote(arg))
		}
		text.WriteString("\n")
		if p.CPUs != nil {
			text.WriteString("  on CPUs " + hostlist.Ranges(p.CPUs) + "\n")
		}
		for _, v := range p.Variables {
			setting := v.Name + "=" + v.Value
			if v.Removed {
				setting = "unset " + v.Name
			} else if !v.Pending {
				setting = v.Name + "=" + words.Quote(v.Value)
			}
			fmt.Fprintf(&text, "  %-44s  # %s\n", setting, v.Source)
		}
	}
	return text.String()
}
