// A verdict as scripts read it.

package stall

// A Hang is "hang" in verdict.json. Ranks are given by index; with roles, the
// names tell a server from a worker of the same index.
type Hang struct {
	Suspects     []int       `json:"suspects"`
	SuspectNames string      `json:"suspect_names,omitempty"`
	File         string      `json:"file,omitempty"`
	Line         int         `json:"line,omitempty"`
	Function     string      `json:"function,omitempty"`
	Groups       []HangGroup `json:"groups"`
	NCCL         []string    `json:"nccl,omitempty"`
}

// A HangGroup is a Group in verdict.json.
type HangGroup struct {
	Ranks  []int   `json:"ranks"`
	Names  string  `json:"names"`
	Stack  []Frame `json:"stack"`
	Detail string  `json:"detail,omitempty"`
}

// Hang returns the verdict's JSON form, in which no list is null.
func (v Verdict) Hang() Hang {
	suspects := ranksOf(v.Suspects)
	hang := Hang{Suspects: indexes(suspects), SuspectNames: Names(suspects), Groups: []HangGroup{}, NCCL: v.NCCL}
	if len(v.Suspects) > 0 {
		f := v.Groups[0].Where()
		hang.File, hang.Line, hang.Function = f.File, f.Line, f.Function
	}
	for _, g := range v.Groups {
		hang.Groups = append(hang.Groups, HangGroup{indexes(g.Ranks), Names(g.Ranks), append([]Frame{}, g.Stack...), g.Detail})
	}
	return hang
}

func indexes(ranks []Rank) []int {
	list := make([]int, len(ranks))
	for i, r := range ranks {
		list[i] = r.Index
	}
	return list
}
