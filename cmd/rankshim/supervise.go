package main

// Supervision: each stage in turn, each attempt at it, and the verdict.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rankshim/rankshim/internal/discover"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/internal/supervise"
)

func (j *job) superviseStages() (int, error) {
	var supervisor *supervise.Supervisor
	for i := 0; i < len(j.stages); {
		p, err := j.meet(&j.stages[i])
		if err != nil {
			return 0, err
		}
		if supervisor == nil {
			if supervisor, err = supervise.New(j.id.Node, j.grace, func(text string) { say("warning: " + text) }); err != nil {
				return 0, err
			}
			defer supervisor.Close()
		}
		if err := j.preemption.stop(true); err != nil {
			return 0, err
		}
		attempt := supervise.Attempt{
			Group: p.group, Tasks: j.id.Size, MayRestart: j.restarts < j.maxRestarts,
			Announce: func(v supervise.Verdict) { j.announce(p, v) },
		}
		attempt.Children, attempt.Err = j.children(p)
		verdict := supervisor.Run(attempt)
		j.repeat(p, verdict)
		switch j.preemption, j.warnings = watchPreemption(), nil; {
		case verdict.Restart:
			j.restarts++
		case verdict.Status != 0:
			return verdict.Status, nil
		default:
			i++
		}
		if verdict.AskedToEnd && i < len(j.stages) {
			return 0, j.failJob(errors.New("a signal has asked the job to end, so nothing more starts"))
		}
	}
	return 0, nil
}

func (j *job) children(p *place) ([]supervise.Child, error) {
	trainers, err := j.trainers(p)
	if err != nil {
		return nil, err
	}
	socket, err := discover.PMISocket()
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	var children []supervise.Child
	for _, t := range trainers {
		c := supervise.Child{Name: t.String(), Role: string(t.Role), Index: t.Index, GPU: t.gpu, Argv: t.argv, Env: t.env.List()}
		if c.File, err = findCommand(t.env, t.argv[0]); err != nil {
			return nil, err
		}
		// A job with no workers lasts as long as its servers do.
		c.Serves = t.Role != plan.Worker && p.share.WorldSize > 0 ||
			t.Role == plan.Worker && t.Index > 0 && p.share.Servers > 0 && p.frameworks.Needs().Chief
		if j.bind {
			c.CPUs = t.CPUs
		}
		if t.pmi {
			c.Socket = max(socket, 0)
		}
		if j.tag {
			c.Tag = fmt.Sprintf("[%s on %s] ", c.Name, j.id.Node)
		}
		c.Hide = j.show != nil && (t.Role != plan.Worker || !slices.Contains(j.show, t.Index))
		c.Log = j.logFile(p, fmt.Sprintf("%s.attempt%d.log", strings.ReplaceAll(c.Name, " ", ""), j.restarts))
		children = append(children, c)
	}
	return children, nil
}

// logFile is in a directory of this launch's own, and for a launch file's
// runner in one below that.
func (j *job) logFile(p *place, name string) string {
	if j.logDir == "" {
		return ""
	}
	runner := ""
	for i := range j.stages {
		if len(j.stages) > 1 && &j.stages[i] == p.stage {
			runner = fmt.Sprintf("%d-%s", i+1, filepath.Base(p.Name))
		}
	}
	return filepath.Join(j.logDir, j.run, runner, name)
}

// announce runs once for the job.
func (j *job) announce(p *place, v supervise.Verdict) {
	if v.Failure != nil {
		say(j.verdictText(v))
	}
	if j.logDir == "" {
		return
	}
	name := "verdict.json"
	if v.Restart {
		name = fmt.Sprintf("verdict.attempt%d.json", j.restarts)
	}
	path := j.logFile(p, name)
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // the write tells
	if err := os.WriteFile(path, []byte(asJSON(v)), 0o666); err != nil {
		say("warning: the verdict is not saved: " + err.Error())
	}
}

// repeat tells the verdict where the host's telling does not reach.
func (j *job) repeat(p *place, v supervise.Verdict) {
	g := p.group
	if v.Failure == nil || g.ToMembers != nil && !v.HostLost {
		return
	}
	elsewhere := g.LocalRank == 0 && j.id.Node != v.HostNode
	switch {
	case j.separateLogs() && elsewhere:
		say(j.verdictText(v))
	case !v.HostLost:
	case g.NodeCount == 1 && j.id.Rank == (v.HostRank+1)%j.id.Size || elsewhere && g.NodeRank <= 1:
		j.announce(p, v)
	default:
		leaveToOthers()
	}
}

func (j *job) verdictText(v supervise.Verdict) string {
	text := v.Failure.String()
	line := func(label, value string) {
		if value != "" {
			text += "\n  " + label + value
		}
	}
	quote := func(stream string, lines []string) {
		if len(lines) > 0 {
			line("the end of its "+stream+":", "\n    "+strings.Join(lines, "\n    "))
		}
	}
	line("GPU: ", v.Failure.GPU)
	quote("stdout", v.Failure.Stdout)
	quote("stderr", v.Failure.Stderr)
	line("log: ", v.Failure.Log)
	line("signal from outside: ", v.Signal)
	line("failed after it: ", v.Followed)
	line("stopped as a result: ", v.Stopped)
	if v.Restart {
		line("restarting the job: ", fmt.Sprintf("restart %d of %d", j.restarts+1, j.maxRestarts))
	}
	return text
}
