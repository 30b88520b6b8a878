// A verdict as text. Names of files and functions come from the
// trainer's memory: whoever prints them must make control characters harmless.

package stall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// These make a report fit a screen.
const (
	maxGroups      = 12
	maxNamesWidth  = 40
	maxShownFrames = 3
)

// Headline is the first line of the report on a hung job.
func (v Verdict) Headline() string {
	return "the job has hung for " + words.Span(v.For.Truncate(time.Second)) + ": " + v.Cause()
}

// Cause says who is waited for, as in "rank 3 on node2 is at data.py:41 in
// load_batch, and the others wait for it".
func (v Verdict) Cause() string {
	if len(v.Suspects) == 0 {
		if len(v.Groups) == 1 && len(v.Groups[0].Stack) > 0 {
			return "all ranks are " + v.Groups[0].Where().at() + ", and no rank can be singled out"
		}
		return "no rank can be singled out"
	}
	first, suspects := v.Suspects[0], ranksOf(v.Suspects)
	who, is, has, it := first.Name+" on "+first.Node, "is", "has", "it"
	if first.isChild() {
		who = first.Child + " of " + who
	}
	if n := len(suspects); n > 1 {
		it = "them"
		if len(v.Groups[0].Ranks) == n {
			who, is, has = shortNames(v.Groups[0].Ranks), "are", "have"
		}
	}
	at, state := v.Groups[0].Where().at(), Thread{State: first.State}.activity()
	text := who + " " + is + " " + at
	switch {
	case first.Exited:
		text = who + " " + has + " exited with status 0"
	case len(first.Stack) == 0:
		text = who + " " + is + " " + cmp.Or(state, "not moving")
	case first.Wait == Frozen:
		text = who + " " + is + " " + state + " " + at
	case first.raised():
		text += ", after an exception (" + first.Raised + ")"
	}
	if len(v.Groups[0].Ranks) < len(suspects) {
		text += ", with " + shortNames(suspects[1:]) + " suspected too"
	}
	if first.Waiting() && !first.raised() && v.NCCL == nil {
		return text + ", and the others wait elsewhere"
	} else if v.Waiters > 0 {
		return text + ", and the others wait for " + it
	}
	return text
}

func (f Frame) at() string { return "at " + f.Place() + " in " + f.Function }

// Lines returns a line for each group, not indented, and counts those that do not fit.
func (v Verdict) Lines() []string {
	var shown []Group
	var width, hiddenRanks int
	for _, g := range v.Groups {
		// Suspects leave room for those who wait.
		if len(shown) == maxGroups || g.Suspect && len(shown) == maxGroups*2/3 {
			hiddenRanks += len(g.Ranks)
			continue
		}
		shown, width = append(shown, g), max(width, len(shortNames(g.Ranks)))
	}
	var lines []string
	for _, g := range shown {
		text := g.Text()
		switch {
		case text == "":
			text = g.Detail
		case g.Detail != "" && (g.Suspect || len(v.Suspects) == 0):
			text += "   (" + g.Detail + ")"
		}
		lines = append(lines, fmt.Sprintf("%-*s %s", width, shortNames(g.Ranks), text))
	}
	if hiddenRanks > 0 {
		lines = append(lines, fmt.Sprintf("and %d more with %d other stacks", hiddenRanks, len(v.Groups)-len(shown)))
	}
	return append(lines, v.NCCL...)
}

// Text writes the frame to name, the library functions that it has called and is in, and its callers, as far as where
// the stack parts from the others': "model.py:12 step > backward in torch/autograd/__init__.py:395 < train.py:93 main".
func (g Group) Text() string {
	var parts []string
	for i := g.at; i < len(g.Stack); i++ {
		f := g.Stack[i]
		near := len(parts) < maxShownFrames && (f.Function != "<module>" || g.Where().library()) && (f.own() || g.Where().library())
		if i == g.at || near || i == g.parts && f.library() {
			parts = append(parts, f.Place()+" "+f.Function)
		}
	}
	innermost := slices.IndexFunc(g.Stack, Frame.telling)
	for i := g.at - 1; i >= 0; i-- {
		if i == 0 || i == innermost || i == g.at-1 && g.Stack[i].telling() {
			parts[0] += " > " + g.Stack[i].Function + " in " + g.Stack[i].Place()
		}
	}
	return strings.Join(parts, " < ")
}

// Names writes "ranks 0-2, server 1".
func Names(ranks []Rank) string {
	processes := make([]roster.Process, len(ranks))
	for i, r := range ranks {
		processes[i] = roster.Process{Role: cmp.Or(roster.Role(r.Role), roster.Worker), Index: r.Index}
	}
	return roster.Names(processes)
}

func shortNames(ranks []Rank) string {
	names := Names(ranks)
	if len(names) <= maxNamesWidth {
		return names
	}
	count := fmt.Sprintf("... (%d)", len(ranks))
	names = names[:maxNamesWidth-len(count)]
	return names[:strings.LastIndexByte(names, ',')+1] + count
}

func ranksOf(summaries []Summary) []Rank {
	ranks := make([]Rank, len(summaries))
	for i, s := range summaries {
		ranks[i] = s.Rank
	}
	return slices.Compact(ranks) // ranks below one worker have its name
}

// Stacks writes every stack of a sample in full, innermost frame first.
func (s Sample) Stacks() string {
	var text []byte
	for _, p := range s.Processes {
		text = fmt.Appendf(text, "process %d (%s), child of %d\n", p.PID, p.Name, p.Parent)
		if p.NoStacks != "" {
			text = fmt.Appendf(text, "  no stacks: %s\n", p.NoStacks)
		}
		for _, t := range p.threads() {
			name := "a thread"
			if t.ID != 0 {
				name = fmt.Sprintf("thread %d, %s", t.ID, cmp.Or(t.activity(), "ended"))
			}
			text = fmt.Appendf(text, "  %s\n", name)
			for _, f := range t.Stack {
				text = fmt.Appendf(text, "    %s:%d %s\n", f.File, f.Line, f.Function)
			}
		}
	}
	return string(text)
}
