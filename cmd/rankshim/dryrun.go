package main

// --dry-run: the same values that a real run would use, printed.

import (
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/hostlist"
	"github.com/rankshim/rankshim/internal/words"
)

type dryRun struct {
	Launcher  string       `json:"launcher"`
	Node      string       `json:"node"`
	Task      int          `json:"task"`
	Tasks     int          `json:"tasks"`
	Processes []dryProcess `json:"processes"`
	Warnings  []string     `json:"warnings"`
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

func (j *job) showDryRun() error {
	d := dryRun{Launcher: j.id.Launcher, Node: j.id.Node, Task: j.id.Rank, Tasks: j.id.Size, Warnings: []string{}}
	for i := range j.stages {
		p, warnings, err := j.guess(&j.stages[i])
		if err != nil {
			return err
		}
		trainers, err := j.trainers(p)
		if err != nil {
			return err
		}
		for _, t := range trainers {
			d.Processes = append(d.Processes, j.dryProcess(p, t))
		}
		d.Warnings, j.warnings = append(d.Warnings, warnings...), nil
	}
	text := d.String()
	if j.json {
		text = asJSON(d)
	}
	if err := output(text); err != nil {
		return err
	}
	return j.heed(d.Warnings)
}

func (j *job) dryProcess(p *place, t trainer) dryProcess {
	d := dryProcess{Runner: p.Name, Role: string(t.Role), Index: t.Index, Command: append([]string{}, t.argv...), name: t.String()}
	if j.bind {
		d.CPUs = t.CPUs
	}
	for _, c := range t.env.Changes() {
		if c.Name != "RANKSHIM_PARENT" { // private, and made from pending values
			d.Variables = append(d.Variables, dryVariable{c.Name, c.Value, c.Source, strings.Contains(c.Value, environ.Pending), c.Removed})
		}
	}
	return d
}

func (d dryRun) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "launcher %s: task %d of %d, on %s\n", d.Launcher, d.Task, d.Tasks, d.Node)
	for _, p := range d.Processes {
		fmt.Fprintf(&text, "\n%s:", strings.TrimSpace(p.Runner+" "+p.name))
		for _, arg := range p.Command {
			text.WriteString(" " + words.Quote(arg))
		}
		if text.WriteString("\n"); p.CPUs != nil {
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
