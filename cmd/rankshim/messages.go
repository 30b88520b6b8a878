package main

// The text of messages. They go to stderr, in one write each. Package control
// decides who prints what concerns the whole job.

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/supervise"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/proc"
)

func say(text string) { _ = proc.WriteAll(2, []byte(proc.Message(text))) }

func output(text string) error {
	if err := proc.WriteAll(1, []byte(text)); err != nil {
		return fmt.Errorf("cannot write to stdout: %w", err)
	}
	return nil
}

func text(l *start.Launch) supervise.Text {
	return supervise.Text{
		Verdict: func(a control.Attempt, v control.Verdict) string { return verdict(l, a, v) },
		Notice:  func(n control.Notice) string { return notice(l, n) },
	}
}

func notice(l *start.Launch, n control.Notice) string {
	if l.Quiet && (n.Kind == control.Warning || n.Kind == control.Awaited || n.Kind == control.Resuming) {
		return ""
	}
	switch n.Kind {
	case control.Warning, control.Trouble, control.Hung:
		return "warning: " + n.Text
	case control.Awaited:
		return "note: " + n.Text
	case control.AwaitingWorkers:
		return fmt.Sprintf("after %s, %s ended; waiting with no time limit for %s, in case a checkpoint is being saved",
			n.Signal, n.Ended, n.Who)
	case control.AwaitingLeftovers:
		return fmt.Sprintf("%s killed a worker on %s, but a process below it handles that signal; "+
			"waiting with no time limit for it, in case a checkpoint is being saved", n.Signal, l.ID.Node)
	case control.Unkillable:
		return fmt.Sprintf("warning: %s on %s outlived SIGKILL; it may be stuck in a driver", cmp.Or(n.Who, "a worker's child"), l.ID.Node)
	case control.AwaitingChore:
		what := cmp.Or(strings.Join(l.NodeCommand(string(n.Chore)), " "), l.Checkpoint)
		return fmt.Sprintf("still waiting after %s: %s (%s) is running on %s", n.Text, n.Chore, what, n.Who)
	case control.Resuming:
		if n.Text == "" {
			return "no checkpoint matches " + l.Checkpoint + ", so the trainer starts without one"
		}
		return "resuming from " + n.Text
	case control.PassingOver:
		return "warning: two attempts have failed from " + n.Text + " and saved nothing, so it may be cut short; going back to the one before"
	case control.Requeueing:
		return n.Text
	case control.MovesAgain:
		return "the job is moving again"
	case control.AwaitingQuiet:
		return fmt.Sprintf("warning: no word from %s for %s; the job goes on for as long as its workers make progress",
			n.Who, l.NodeTimeout)
	case control.HeardAgain:
		return "every node answers again"
	case control.AwaitingWriter:
		return fmt.Sprintf("the workers on %s have ended, but a child of theirs (%s) is still writing; it has until the end of --grace",
			l.ID.Node, n.Who)
	case control.MonitorStopped:
		return fmt.Sprintf("note: a worker's child on %s (%s) writes as slowly as a monitor does, so it is stopped and the success stands; "+
			"end it in your script to save this wait", l.ID.Node, n.Who)
	case control.FilterStopped:
		return "warning: a process that reads a worker's pipe on " + l.ID.Node + " has not finished, and is being stopped; " +
			"its output may be cut short, so raise --grace"
	case control.OutputDiscarded:
		return "warning: the last output on " + l.ID.Node + " is lost, because nothing reads stdout or stderr, or --log-dir does not answer"
	}
	return ""
}

func verdict(l *start.Launch, attempt control.Attempt, v control.Verdict) string {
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
	if f.OfChore() {
		quote("output", f.Stderr)
	} else {
		quote("stderr", f.Stderr)
	}
	line("log: ", f.Log)
	line("signal from outside: ", v.Signal)
	line("lost: ", lost)
	line("failed after it: ", v.Followed)
	line("stopped as a result: ", v.Stopped)
	for _, e := range v.Evidence {
		line("on "+cmp.Or(e.Node, "every node, so none is to blame")+": ", e.What)
	}
	line("the second failure in a row from: ", v.FailedTwice)
	line("checkpoint passed over: ", v.PassedOver)
	line("replacing: ", v.Replaced)
	line("not restarted: ", v.NotRestarted)
	if v.BadNodes != "" {
		line("bad nodes, for sbatch: ", "--exclude="+v.BadNodes)
	}
	if v.Restart {
		line("restarting the job: ", fmt.Sprintf("restart %d of %d", attempt.Restart+1, l.MaxRestarts))
	}
	return text
}
