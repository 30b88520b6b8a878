// Ranks that are at one place, and the frame that tells them from the others.

package stall

import (
	"cmp"
	"slices"
	"strconv"
)

// A Group is the ranks that have one stack.
type Group struct {
	Ranks   []Rank
	Stack   []Frame
	Detail  string // the first rank's
	Suspect bool
	// Positions in Stack: the frame to name, and the outermost that the other ranks do not share.
	at, parts int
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
	suspected := make(map[string]bool, len(suspects))
	for _, s := range suspects {
		suspected[s.Key()] = true
	}
	type key struct {
		place   string
		suspect bool
	}
	var groups []Group
	index := map[key]int{}
	for _, s := range ranks {
		k := key{s.place(), suspected[s.Key()]}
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
	for i := range groups {
		groups[i].Ranks = slices.Compact(groups[i].Ranks) // ranks below one worker have its name
		var other []Frame
		if j := slices.IndexFunc(groups, func(g Group) bool { return g.Suspect != groups[i].Suspect && len(g.Stack) > 0 }); j >= 0 {
			other = groups[j].Stack
		} else if len(groups) > 1 {
			other = groups[1-min(i, 1)].Stack
		}
		groups[i].compare(other)
	}
	return groups
}

// compare picks the user's own line if that tells these ranks from the others, and else a package's.
func (g *Group) compare(other []Frame) {
	shared := 0
	for shared < min(len(g.Stack), len(other)) && g.Stack[len(g.Stack)-1-shared] == other[len(other)-1-shared] {
		shared++
	}
	own := slices.IndexFunc(g.Stack, Frame.own)
	g.at, g.parts = max(0, slices.IndexFunc(g.Stack, Frame.telling)), len(g.Stack)-1-shared
	if len(other) == 0 {
		g.parts = -1
	}
	// With nothing to compare, a script's top level may do no more than call a package.
	if own >= 0 && (own <= g.parts || g.parts < 0 && g.Stack[own].Function != "<module>") {
		g.at = own
	}
}

// Where returns the frame to name, which is empty if there is no stack.
func (g Group) Where() Frame {
	if len(g.Stack) == 0 {
		return Frame{}
	}
	return g.Stack[g.at]
}
