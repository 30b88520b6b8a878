// A verdict as text. Names of files and functions come from the
// trainer's memory: whoever prints them must make control characters harmless.

package stall

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// These make a report fit a screen.
const (
	maxGroups      = 12
	maxNamesWidth  = 40
	maxShownFrames = 3
)

// A Group is the ranks that have one stack.
type Group struct {
	Ranks   []Rank
	Stack   []Frame
	Detail  string // the first rank's
	Suspect bool
}

// place is equal for ranks that are at the same place.
func (s Summary) place() string {
	switch {
	case s.Exited:
		return "exited"
	case len(s.Stack) == 0:
		return s.Detail
	}
	var key []byte
	_, wait := blockedAt(s.Stack)
	for i, f := range s.Stack {
		key = append(append(key, f.File...), f.Function...)
		// The ranks of one collective reach different lines inside it.
		if i > 0 || wait == "" {
			key = strconv.AppendInt(key, int64(f.Line), 10)
		}
	}
	return string(key)
}

func group(ranks, suspects []Summary) []Group {
	suspected := make(map[Rank]bool, len(suspects))
	for _, s := range suspects {
		suspected[s.Rank] = true
	}
	type key struct {
		place   string
		suspect bool
	}
	var groups []Group
	index := map[key]int{}
	for _, s := range ranks {
		k := key{s.place(), suspected[s.Rank]}
		i, known := index[k]
		if !known {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, Group{Stack: s.Stack, Detail: s.Detail, Suspect: k.suspect})
		}
		if s.Exited {
			groups[i].Detail = "exited with status 0"
		}
		groups[i].Ranks = append(groups[i].Ranks, s.Rank)
	}
	weight := func(g Group) int {
		if g.Suspect {
			return len(ranks) + 1
		}
		return len(g.Ranks)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(weight(b), weight(a)) })
	return groups
}

// Headline is the first line of the report on a hung job.
func (v Verdict) Headline() string {
	return "the job has hung for " + words.Span(v.For.Truncate(time.Second)) + ": " + v.Cause()
}

// Cause says who is waited for, as in "rank 3 on node2 is at data.py:41 in
// load_batch, and the others wait for it".
func (v Verdict) Cause() string {
	if len(v.Suspects) == 0 {
		if len(v.Groups) == 1 && len(v.Groups[0].Stack) > 0 {
			return "all ranks are " + Summary{Stack: v.Groups[0].Stack}.at() + ", and no rank can be singled out"
		}
		return "no rank can be singled out"
	}
	first := v.Suspects[0]
	who, is, has, it := first.Name+" on "+first.Node, "is", "has", "it"
	if n := len(v.Suspects); n > 1 {
		it = "them"
		if len(v.Groups[0].Ranks) == n {
			who, is, has = shortNames(v.Groups[0].Ranks), "are", "have"
		}
	}
	text := who + " " + is + " " + first.at()
	switch {
	case first.Exited:
		text = who + " " + has + " exited with status 0"
	case first.Wait == Frozen && len(first.Stack) > 0:
		text = who + " " + is + " " + Thread{State: first.State}.activity() + " " + first.at()
	}
	if len(v.Groups[0].Ranks) < len(v.Suspects) {
		text += ", with " + shortNames(ranksOf(v.Suspects[1:])) + " suspected too"
	}
	if v.Waiters > 0 && !first.Waiting() {
		return text + ", and the others wait for " + it
	}
	if first.Waiting() {
		return text + ", and the others wait elsewhere"
	}
	return text
}

func (s Summary) at() string {
	f, ok := s.Where()
	if !ok {
		return cmp.Or(Thread{State: s.State}.activity(), "not moving")
	}
	return fmt.Sprintf("at %s:%d in %s", path.Base(f.File), f.Line, f.Function)
}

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
	return lines
}

// Text writes the user's frames, innermost first, and the library function that
// the innermost is in: "model.py:12 step > backward < train.py:93 main".
func (g Group) Text() string {
	own := max(0, innermostOwn(g.Stack))
	var parts []string
	for i, f := range g.Stack[own:min(len(g.Stack), own+maxShownFrames)] {
		if f.Function == "<module>" && i > 0 {
			continue
		}
		parts = append(parts, fmt.Sprintf("%s:%d %s", path.Base(f.File), f.Line, f.Function))
	}
	if own > 0 {
		parts[0] += " > " + g.Stack[0].Function
	}
	return strings.Join(parts, " < ")
}

// Names writes "ranks 0-2, server 1".
func Names(ranks []Rank) string {
	var roles []string
	indexes := map[string][]int{}
	for _, r := range ranks {
		role, _, _ := strings.Cut(r.Name, " ")
		if indexes[role] == nil {
			roles = append(roles, role)
		}
		indexes[role] = append(indexes[role], r.Index)
	}
	for i, role := range roles {
		if len(indexes[role]) > 1 {
			roles[i] += "s"
		}
		roles[i] += " " + hostlist.Ranges(indexes[role])
	}
	return strings.Join(roles, ", ")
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
	return ranks
}

// Stacks writes every stack of a sample in full, innermost frame first.
func (s Sample) Stacks() string {
	var text []byte
	for _, p := range s.Processes {
		text = fmt.Appendf(text, "process %d (%s), child of %d\n", p.PID, p.Name, p.Parent)
		if p.NoStacks != "" {
			text = fmt.Appendf(text, "  no stacks: %s\n", p.NoStacks)
		}
		for _, t := range slices.Concat([]Thread{p.Main}, p.Threads) {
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
