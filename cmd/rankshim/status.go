package main

// --status: one table for each job. Ranks that are in the same place share a row.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// maxRows keeps a table on the screen; --verbose and --json have everything.
const maxRows = 20

type statusReport struct {
	Suspects []int        `json:"suspects"`
	Ranks    []statusRank `json:"ranks"`
	Silent   []string     `json:"unanswered_nodes,omitempty"`
}

type statusRank struct {
	Rank     int     `json:"rank"`
	Role     string  `json:"role"`
	RunID    string  `json:"run_id"`
	Node     string  `json:"node"`
	PID      int     `json:"pid"`
	State    string  `json:"state"`
	CPU      float64 `json:"cpu"`
	Memory   int64   `json:"memory_bytes"`
	Moving   bool    `json:"moving"`
	Suspect  bool    `json:"suspect"`
	File     string  `json:"file,omitempty"`
	Line     int     `json:"line,omitempty"`
	Function string  `json:"function,omitempty"`
	Detail   string  `json:"detail,omitempty"`
	Stacks   string  `json:"stacks,omitempty"`
}

func showStatus(f *flags.Settings) error {
	if os.Getenv(status.StepVariable) != "" {
		return output(status.Answer(f.Verbose))
	}
	id, _ := bootstrap.Detect(bootstrap.Self())
	onEachNode := id.Size > 1 && !id.Traits().AlreadyBootstrapped
	if onEachNode && id.LocalRank > 0 {
		return nil
	}
	ranks, silent, err := findRanks(strings.Join(f.Command, ""), onEachNode, f.Verbose)
	if err != nil {
		return err
	}
	if onEachNode {
		ranks = status.OnNode(ranks, id.Node)
	}
	if len(ranks) == 0 && onEachNode { // a failure would make mpirun end the other nodes' reports
		say("no job of yours is running on " + id.Node)
		return nil
	}
	slices.SortFunc(ranks, func(a, b status.Rank) int {
		return cmp.Or(cmp.Compare(a.Job.RunID, b.Job.RunID), cmp.Compare(b.Role, a.Role), cmp.Compare(a.Index, b.Index))
	})
	report, text := statusReport{Suspects: []int{}, Ranks: []statusRank{}, Silent: silent}, ""
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n].Job.RunID == ranks[0].Job.RunID {
			n++
		}
		job := newJobStatus(ranks[:n], f.Verbose)
		text += job.text() + "\n"
		job.addTo(&report)
		ranks = ranks[n:]
	}
	if silent != nil {
		text += "no answer from " + hostlist.Fold(silent) + "\n\n"
	}
	if f.JSON {
		return output(words.JSON(report))
	}
	return output(words.Printable(strings.TrimSuffix(text, "\n")))
}

// findRanks takes a run id, a Slurm job, or nothing for all that run here.
func findRanks(job string, onlyHere, stacks bool) (ranks []status.Rank, silent []string, err error) {
	slurmJob := job != "" && strings.Trim(job, "0123456789_+") == ""
	if slurmJob && !onlyHere {
		if ranks, silent, err = status.OfSlurmJob(job, stacks); err == nil && len(ranks)+len(silent) == 0 {
			err = fmt.Errorf("job %s has no trainer that rankshim started; it may still be waiting for its ranks", job)
		}
		return ranks, silent, err
	}
	ranks = status.Local(func(j status.Job) bool { return job == "" || job == j.RunID || job == j.SlurmJob })
	switch {
	case len(ranks) > 0 || onlyHere:
		return ranks, nil, nil
	case job == "":
		return nil, nil, errors.New("no job of yours is running on this host; for one elsewhere, give its Slurm job id, as in rankshim --status 1234")
	}
	return nil, nil, fmt.Errorf("no job of yours on this host has the RANKSHIM_RUN_ID %q, and it is no Slurm job id", job)
}

type jobStatus struct {
	ranks   []status.Rank
	byName  map[string]status.Rank
	verdict stall.Verdict
	verbose bool
}

func newJobStatus(ranks []status.Rank, verbose bool) jobStatus {
	j := jobStatus{ranks: ranks, byName: map[string]status.Rank{}, verdict: status.Judge(ranks), verbose: verbose}
	for _, r := range ranks {
		j.byName[r.Name] = r
	}
	return j
}

func (j jobStatus) addTo(report *statusReport) {
	suspects := map[string]bool{}
	for _, s := range j.verdict.Suspects {
		report.Suspects, suspects[s.Name] = append(report.Suspects, s.Index), true
	}
	for _, r := range j.ranks {
		where, _ := r.Where()
		out := statusRank{
			Rank: r.Index, Role: r.Role, RunID: r.Job.RunID, Node: r.Node, PID: r.PID, State: r.State, CPU: r.CPU, Memory: r.Memory,
			Moving: r.Still < status.Window, Suspect: suspects[r.Name], File: where.File, Line: where.Line, Function: where.Function, Detail: r.Detail,
		}
		if j.verbose {
			out.Stacks = r.Stacks
		}
		report.Ranks = append(report.Ranks, out)
	}
}

func (j jobStatus) text() string {
	var text strings.Builder
	job, v := j.ranks[0].Job, j.verdict
	fmt.Fprintf(&text, "job %s: %d of %d ranks seen; ", job.RunID, status.Workers(j.ranks), max(job.Size, status.Workers(j.ranks)))
	switch {
	case len(v.Suspects) > 0 || v.State == stall.Hung:
		text.WriteString(v.Cause() + "\n")
	case v.State == stall.Busy:
		text.WriteString("some are still, but it is busy\n")
	default:
		text.WriteString("it is moving\n")
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "RANKS\tNODES\tPIDS\tSTATE\tCPU%\tMEMORY/MiB\tMOVING\tWHERE")
	for i, g := range v.Groups {
		if i == maxRows && !j.verbose {
			_, _ = fmt.Fprintf(table, "and %d more places; see --verbose\n", len(v.Groups)-i)
			break
		}
		_, _ = fmt.Fprintln(table, j.row(g))
	}
	_ = table.Flush()
	for _, g := range v.Groups {
		if first := j.byName[g.Ranks[0].Name]; j.verbose {
			fmt.Fprintf(&text, "\n%s, as in %s on %s:\n%s", stall.Names(g.Ranks), first.Name, first.Node, first.Stacks)
		}
	}
	return text.String()
}

func (j jobStatus) row(g stall.Group) string {
	var nodes, states []string
	var pids, cpu, memory []int
	least, most := j.byName[g.Ranks[0].Name].Still, time.Duration(0)
	for _, member := range g.Ranks {
		r := j.byName[member.Name]
		nodes, states, pids = append(nodes, r.Node), append(states, cmp.Or(r.State, "?")), append(pids, r.PID)
		cpu, memory = append(cpu, int(r.CPU*100)), append(memory, int(r.Memory>>20))
		least, most = min(least, r.Still), max(most, r.Still)
	}
	moving := "some"
	if most < status.Window {
		moving = "yes"
	} else if least >= status.Window {
		moving = "not for " + least.Round(time.Second).String()
	}
	where := g.Text()
	if where == "" {
		where = g.Detail
	} else if g.Detail != "" && least >= status.Window {
		where += " (" + g.Detail + ")"
	}
	slices.Sort(nodes)
	slices.Sort(states)
	return strings.Join([]string{
		shorten(stall.Names(g.Ranks)), shorten(hostlist.Fold(slices.Compact(nodes))), shorten(hostlist.Ranges(pids)),
		strings.Join(slices.Compact(states), ","), spread(cpu), spread(memory), moving, where,
	}, "\t")
}
