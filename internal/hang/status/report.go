package status

// One table for each job. Ranks that are in the same place share a row.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxRows keeps a table on the screen; --verbose and --json have everything.
const maxRows = 20

// Report is the output of --status.
type Report struct {
	Suspects []int       `json:"suspects"`
	Slow     []int       `json:"slow_ranks,omitzero"`
	Ranks    []rankEntry `json:"ranks"`
	NCCL     []string    `json:"nccl,omitempty"`
	Doing    []string    `json:"doing,omitempty"`
	Silent   []string    `json:"unanswered_nodes,omitempty"`
	Text     string      `json:"-"`
}

type rankEntry struct {
	Rank     int           `json:"rank"`
	Role     string        `json:"role"`
	RunID    string        `json:"run_id"`
	Node     string        `json:"node"`
	PID      int           `json:"pid"`
	State    string        `json:"state"`
	CPU      float64       `json:"cpu"`
	GPU      *int          `json:"gpu_percent,omitempty"`
	Slowed   string        `json:"gpu_slowed_by,omitempty"`
	Memory   int64         `json:"memory_bytes"`
	Moving   bool          `json:"moving"`
	Suspect  bool          `json:"suspect"`
	File     string        `json:"file,omitempty"`
	Line     int           `json:"line,omitempty"`
	Function string        `json:"function,omitempty"`
	Detail   string        `json:"detail,omitempty"`
	Stacks   string        `json:"stacks,omitempty"`
	Shares   []stall.Share `json:"shares,omitempty"`
}

// NewReport takes the ranks of any number of jobs.
func NewReport(ranks []Rank, silent []string, q Query) *Report {
	r := &Report{Suspects: []int{}, Ranks: []rankEntry{}, Silent: silent}
	if q.Sample > 0 {
		r.Slow = []int{}
	}
	var parts []string
	for _, job := range ByJob(ranks) {
		if running := slices.DeleteFunc(slices.Clone(job), func(r Rank) bool { return r.Doing != "" }); len(running) > 0 {
			parts = append(parts, r.addJob(running, q))
		} else {
			parts = append(parts, r.addIdle(job))
		}
	}
	if silent != nil {
		parts = append(parts, "no answer from "+hostlist.Fold(silent)+"\n")
	}
	r.Text = strings.Join(parts, "\n")
	return r
}

func (r *Report) addIdle(supervisors []Rank) string {
	nodes := map[string][]string{}
	for _, s := range supervisors {
		nodes[s.Doing] = append(nodes[s.Doing], s.Node)
	}
	text := "job " + supervisors[0].Job.RunID + ": no trainer runs at the moment\n"
	for _, doing := range slices.Sorted(maps.Keys(nodes)) {
		line := foldNodes(nodes[doing]) + ": " + doing
		r.Doing, text = append(r.Doing, line), text+"  "+line+"\n"
	}
	return text
}

func foldNodes(nodes []string) string {
	return hostlist.Fold(slices.Compact(slices.Sorted(slices.Values(nodes))))
}

func (r *Report) addJob(ranks []Rank, q Query) string {
	v, byName := judge(ranks), map[string]Rank{}
	for _, rank := range ranks {
		byName[rank.Name] = rank
	}
	r.addEntries(ranks, v)
	var text strings.Builder
	fmt.Fprintf(&text, "job %s: %d of %d ranks seen; ", ranks[0].Job.RunID, workers(ranks), max(ranks[0].Job.Size, workers(ranks)))
	switch {
	case q.Sample > 0:
		text.WriteString(r.addProfiles(ranks, q))
	case len(v.Suspects) > 0 || v.State == stall.Hung:
		text.WriteString(strings.Join(append([]string{v.Cause()}, v.NCCL...), "\n") + "\n")
	case v.State == stall.Busy:
		text.WriteString("some are still, but it is busy\n")
	default:
		text.WriteString("it is moving\n")
	}
	for _, rank := range ranks {
		if gpu := v.GPUs[rank.Rank]; gpu.Slowed != "" {
			fmt.Fprintf(&text, "GPU %d on %s, of %s, is slowed by %s\n", gpu.Index, rank.Node, rank.Name, gpu.Slowed)
		}
	}
	if q.Sample == 0 {
		rows := []string{"RANKS\tNODES\tPIDS\tSTATE\tCPU%\tGPU%\tMEMORY/MiB\tMOVING\tWHERE"}
		for _, g := range v.Groups {
			rows = append(rows, row(g, byName, v.GPUs))
		}
		text.WriteString(table(rows, q.Stacks))
	}
	for _, g := range v.Groups {
		if first := byName[g.Ranks[0].Name]; q.Stacks {
			fmt.Fprintf(&text, "\n%s, as in %s on %s:\n%s", stall.Names(g.Ranks), first.Name, first.Node, first.Stacks)
		}
	}
	return text.String()
}

func (r *Report) addEntries(ranks []Rank, v stall.Verdict) {
	suspects, places := map[string]bool{}, map[string]stall.Frame{}
	r.Suspects = append(r.Suspects, v.Hang().Suspects...)
	for _, s := range v.Suspects {
		suspects[s.Name] = true
	}
	for _, g := range slices.Backward(v.Groups) { // of the ranks below one worker, a suspect's place stands
		for _, member := range g.Ranks {
			places[member.Name] = g.Where()
		}
	}
	r.NCCL = append(r.NCCL, v.NCCL...)
	for _, s := range ranks {
		where := places[s.Name]
		e := rankEntry{
			Rank: s.Index, Role: s.Role, RunID: s.Job.RunID, Node: s.Node, PID: s.PID, State: s.State, CPU: s.CPU, Memory: s.Memory,
			Moving: s.Still < Window, Suspect: suspects[s.Name], File: where.File, Line: where.Line, Function: where.Function,
			Detail: s.Detail,
			Stacks: s.Stacks, Slowed: v.GPUs[s.Rank].Slowed, Shares: s.Profile.Shares,
		}
		if load := v.GPUs[s.Rank].Load; load != nil {
			e.GPU = &load.Busy
		}
		r.Ranks = append(r.Ranks, e)
	}
}

// table takes rows of cells between tabs, the headings first.
func table(rows []string, whole bool) string {
	if len(rows) > 1+maxRows && !whole {
		rows = append(rows[:1+maxRows], fmt.Sprintf("and %d more rows; see --verbose", len(rows)-1-maxRows))
	}
	return words.Table(rows)
}

func row(g stall.Group, byName map[string]Rank, gpus map[stall.Rank]stall.GPU) string {
	var nodes, states, pids []string
	var cpu, gpu, memory []int
	least, most := byName[g.Ranks[0].Name].Still, time.Duration(0)
	for _, member := range g.Ranks {
		r := byName[member.Name]
		nodes, states, pids = append(nodes, r.Node), append(states, cmp.Or(r.State, "?")), append(pids, strconv.Itoa(r.PID))
		cpu, memory = append(cpu, int(r.CPU*100)), append(memory, int(r.Memory>>20))
		least, most = min(least, r.Still), max(most, r.Still)
		if load := gpus[member].Load; load != nil {
			gpu = append(gpu, load.Busy)
		}
	}
	moving := "some"
	if most < Window {
		moving = "yes"
	} else if least >= Window {
		moving = "not for " + least.Round(time.Second).String()
	}
	where := g.Text()
	if where == "" {
		where = g.Detail
	} else if g.Detail != "" && least >= Window {
		where += " (" + g.Detail + ")"
	}
	slices.Sort(states)
	return strings.Join([]string{
		words.Cell(stall.Names(g.Ranks)), words.Cell(foldNodes(nodes)), words.Cell(strings.Join(pids, ",")),
		strings.Join(slices.Compact(states), ","), words.Spread(cpu), words.Spread(gpu), words.Spread(memory), moving, where,
	}, "\t")
}
