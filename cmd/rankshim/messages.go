package main

// The text of messages. They go to stderr, in one write each. Package control
// decides who prints what concerns the whole job.

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/agent"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/rendezvous"
)

func say(text string) { _ = proc.WriteAll(2, []byte(proc.Message(text))) }

func output(text string) error {
	if err := proc.WriteAll(1, []byte(text)); err != nil {
		return fmt.Errorf("cannot write to stdout: %w", err)
	}
	return nil
}

type printer struct {
	flags *flags.Settings
	odd   string // see pasted
	id    bootstrap.Identity
}

func (p *printer) text() agent.Text {
	return agent.Text{Verdict: p.verdict, Notice: p.notice, Trace: func(step string) { p.trace("%s", step) }}
}

// exit tells of err, unless another rank does, and returns the exit status.
func (p *printer) exit(err error) int {
	if err == nil {
		return 0
	}
	tells, wait := true, time.Duration(0)
	if f, ok := errors.AsType[*rendezvous.Failure](err); ok {
		if f.Common {
			tells, wait = control.Reporter(p.id)
		}
		tells = tells && !f.Reported
	}
	if tells {
		say(words.WithHint(err.Error(), p.odd))
	}
	time.Sleep(wait)
	return agent.Status(err)
}

func (p *printer) trace(format string, args ...any) {
	if p.flags.Verbose {
		say(fmt.Sprintf("rank %d on %s: ", p.id.Rank, p.id.Node) + fmt.Sprintf(format, args...))
	}
}

// reportWarnings prints a job's warnings, or under --strict makes them its failure.
func (p *printer) reportWarnings(spec *spec.Spec, warnings []string) error {
	if err := spec.CheckWarnings(warnings); err != nil {
		return err
	}
	p.tell(control.Warning, warnings)
	return nil
}

func (p *printer) tell(kind control.NoticeKind, texts []string) { p.text().Tell(say, kind, texts) }

func (p *printer) notice(n control.Notice) string {
	if p.flags.Quiet && (n.Kind == control.Warning || n.Kind == control.Note) {
		return ""
	}
	switch n.Kind {
	case control.Note:
		return "note: " + n.Text
	case control.Warning, control.Trouble, control.Hung:
		return "warning: " + n.Text
	case control.AwaitingWorkers:
		return fmt.Sprintf("after %s, %s ended; waiting with no time limit for %s, in case a checkpoint is being saved", n.Signal, n.Ended, n.Who)
	case control.AwaitingLeftovers:
		return fmt.Sprintf("%s killed a worker on %s, but a process below it handles that signal; "+
			"waiting with no time limit for it, in case a checkpoint is being saved", n.Signal, p.id.Node)
	case control.Unkillable:
		return fmt.Sprintf("warning: %s on %s outlived SIGKILL; it may be stuck in a driver", cmp.Or(n.Who, "a worker's child"), p.id.Node)
	case control.AwaitingCheck:
		return fmt.Sprintf("still waiting after %s: --before (%s) is running on %s", n.Text, strings.Join(p.flags.Before, " "), n.Who)
	case control.Requeueing:
		return n.Text
	case control.MovesAgain:
		return "the job is moving again"
	case control.FilterStopped:
		return "warning: a process that reads a worker's pipe on " + p.id.Node + " has not finished, and is being stopped; " +
			"its output may be cut short, so raise --grace"
	case control.OutputDiscarded:
		return "warning: the last output on " + p.id.Node + " is lost, because nothing reads stdout or stderr, or --log-dir does not answer"
	}
	return ""
}

func (p *printer) verdict(attempt control.Attempt, v control.Verdict) string {
	f := v.Failure
	who, lost := f.Name, v.Lost
	if f.Vanished && lost != "" && !strings.Contains(lost, ",") {
		who, lost = lost, ""
	}
	if f.Node != "" {
		who += " on " + f.Node
	}
	text := who + " " + f.How
	if v.Report != nil {
		text = strings.Join(v.Report, "\n  ")
	}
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
	line("GPU: ", f.GPU)
	quote("stdout", f.Stdout)
	if f.Name == control.BeforeName {
		quote("output", f.Stderr)
	} else {
		quote("stderr", f.Stderr)
	}
	line("log: ", f.Log)
	line("signal from outside: ", v.Signal)
	line("lost: ", lost)
	line("failed after it: ", v.Followed)
	line("stopped as a result: ", v.Stopped)
	line("replacing: ", v.Replaced)
	line("not restarted: ", v.NotRestarted)
	if v.BadNodes != "" {
		line("bad nodes, for sbatch: ", "--exclude="+v.BadNodes)
	}
	if v.Restart {
		line("restarting the job: ", fmt.Sprintf("restart %d of %d", attempt.Restart+1, p.flags.MaxRestarts))
	}
	return text
}
