// Package status finds running jobs and samples their ranks, for --status.
//
// A supervisor is asked, since under Yama only it may read its workers' stacks.
// Exec'd trainers are found by RANKSHIM_RUN_ID, and torchrun's by its own variable, and
// read directly. Either way only the job's owner, or root, learns anything.
package status

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/start/roster"
)

// Window is how long a rank must be seen still to count as not moving.
const Window = 700 * time.Millisecond

// Job says which launch a rank belongs to.
type Job struct {
	RunID    string `json:"run_id"`
	SlurmJob string `json:"slurm_job,omitempty"`
	Size     int    `json:"size"` // in workers
}

// Query is what --status asks of a node.
type Query struct {
	Jobs   []string      `json:"jobs,omitempty"` // run ids or Slurm's; none for all
	Sample time.Duration `json:"sample,omitempty"`
	Stacks bool          `json:"stacks,omitempty"`
	// Watch is how long to go on sampling while all ranks stand still.
	Watch   time.Duration `json:"watch,omitempty"`
	AskNCCL []string      `json:"ask_nccl,omitempty"` // about these run ids
}

// length is the time that the query's samples may take, beyond the usual second.
func (q Query) length() time.Duration { return q.Sample + q.Watch }

// Matches reports whether the job is asked for.
func (q Query) Matches(j Job) bool {
	return q.Jobs == nil || slices.Contains(q.Jobs, j.RunID) || slices.Contains(q.Jobs, j.SlurmJob)
}

// Rank is one process of a job, or with Doing a supervisor that has none at the moment.
type Rank struct {
	Job           Job `json:"job"`
	stall.Summary `json:"summary"`
	Stacks        string                   `json:"stacks,omitempty"`      // all of them, in full
	Witnesses     map[string]stall.Witness `json:"witnesses,omitempty"`   // of this rank, or of those below it
	SafeToAsk     bool                     `json:"safe_to_ask,omitempty"` // the job's NCCL is; only rank 0 says
	NCCL          *stall.Account           `json:"nccl,omitempty"`        // of the whole job
	Profile       stall.Profile            `json:"profile,omitzero"`
	Doing         string                   `json:"doing,omitempty"`
}

// Local returns this host's ranks of the jobs that match.
func Local(q Query) []Rank {
	answers := make(chan []Rank)
	go func() { answers <- askSupervisors(q) }() // meanwhile, so that a sample takes its time once
	found := inspect.Find("RANKSHIM_RUN_ID", "TORCHELASTIC_RUN_ID")
	runOf, seen := map[int]string{}, map[[2]string]bool{}
	for _, p := range found {
		runOf[p.PID] = runID(p)
	}
	var direct []Rank
	for _, p := range found {
		// Its descendants have the variable too.
		if r := identify(p); runOf[p.Parent] != r.Job.RunID && !seen[r.key()] && q.Matches(r.Job) {
			seen[r.key()], direct = true, append(direct, r)
		}
	}
	Observe(context.Background(), direct, q)
	answered := slices.DeleteFunc(<-answers, func(r Rank) bool { return !q.Matches(r.Job) })
	ranks := append(answered, slices.DeleteFunc(direct, func(r Rank) bool {
		// Where a supervisor has no worker, what has a rank's variables is a leftover.
		return slices.ContainsFunc(answered, func(a Rank) bool {
			return a.key() == r.key() || a.Doing != "" && a.Job.RunID == r.Job.RunID && a.Node == r.Node
		})
	})...)
	for _, job := range ByJob(ranks) {
		consultNCCL(job, q)
	}
	for i := range ranks {
		if !q.Stacks {
			ranks[i].Stacks = ""
		}
	}
	return ranks
}

func (r Rank) key() [2]string { return [2]string{r.Job.RunID, cmp.Or(r.Name, r.Node+r.Doing)} }

// ByJob sorts the ranks, and cuts them into jobs.
func ByJob(ranks []Rank) (jobs [][]Rank) {
	slices.SortFunc(ranks, func(a, b Rank) int {
		return cmp.Or(cmp.Compare(a.Job.RunID, b.Job.RunID), cmp.Compare(b.Role, a.Role), cmp.Compare(a.Index, b.Index))
	})
	for from, i := 0, 1; i <= len(ranks); i++ {
		if i == len(ranks) || ranks[i].Job.RunID != ranks[from].Job.RunID {
			jobs, from = append(jobs, ranks[from:i]), i
		}
	}
	return jobs
}

func summaries(ranks []Rank) []stall.Summary {
	all := make([]stall.Summary, len(ranks))
	for i, r := range ranks {
		all[i] = r.Summary
	}
	return all
}

// runID tells torchrun's jobs apart by their Slurm job or port too, since its own id is "none" by default.
func runID(p inspect.Found) string {
	return cmp.Or(p.Getenv("RANKSHIM_RUN_ID"),
		"torchrun-"+p.Getenv("TORCHELASTIC_RUN_ID")+"-"+cmp.Or(p.Getenv("SLURM_JOB_ID"), p.Getenv("MASTER_PORT")))
}

// OnNode is for nodes that share a kernel, as with several slurmd on one machine.
// If any of the ranks is on the node by name, it keeps only those.
func OnNode(ranks []Rank, node string) []Rank {
	if !slices.ContainsFunc(ranks, func(r Rank) bool { return r.Node == node }) {
		return ranks
	}
	return slices.DeleteFunc(ranks, func(r Rank) bool { return r.Node != node })
}

func identify(p inspect.Found) Rank {
	index, _ := strconv.Atoi(cmp.Or(p.Getenv("RANK"), p.Getenv("RANKSHIM_ROLE_INDEX")))
	size, _ := strconv.Atoi(p.Getenv("WORLD_SIZE"))
	host, _ := os.Hostname()
	process := roster.Process{Role: roster.Role(cmp.Or(p.Getenv("RANKSHIM_ROLE"), string(roster.Worker))), Index: index}
	return Rank{
		Job: Job{RunID: runID(p), SlurmJob: p.Getenv("SLURM_JOB_ID"), Size: size},
		Summary: stall.Summary{PID: p.PID, Rank: stall.Rank{
			Name: process.String(), Role: string(process.Role), Index: process.Index,
			Node: cmp.Or(p.Getenv("RANKSHIM_NODE_NAME"), p.Getenv("SLURMD_NODENAME"), host), Serves: process.Role != roster.Worker,
		}},
	}
}

// Observe samples the ranks, of which it needs the name and pid, for about a second.
// Before that, it takes their profiles if the query asks for them.
func Observe(ctx context.Context, ranks []Rank, q Query) {
	if len(ranks) == 0 {
		return
	}
	followers, pids := make([]*inspect.Follower, len(ranks)), make([]int, len(ranks))
	for i, r := range ranks {
		followers[i], pids[i] = inspect.Follow(r.PID, r.Rank), r.PID
	}
	if q.Sample > 0 {
		for i, profile := range inspect.Profiles(ctx, pids, q.Sample) {
			ranks[i].Profile = profile
		}
	}
	if ctx.Err() != nil {
		return
	}
	inspect.SampleAll(followers, true)
	for range 3 {
		time.Sleep(Window / 2)
		inspect.SampleAll(followers, true)
	}
	summarize(ranks, followers)
	for end := time.Now().Add(q.Watch); time.Now().Before(end) && anyJobStalled(ranks) && ctx.Err() == nil; {
		time.Sleep(Window)
		inspect.SampleAll(followers, true)
		summarize(ranks, followers)
	}
	for _, job := range ByJob(ranks) {
		addWitnesses(job)
	}
}

func summarize(ranks []Rank, followers []*inspect.Follower) {
	for i, f := range followers {
		summary, sample := f.Latest()
		summary.PID = cmp.Or(summary.PID, ranks[i].PID)
		ranks[i].Summary, ranks[i].Stacks = summary, sample.Stacks()
	}
}

func anyJobStalled(ranks []Rank) bool {
	return slices.ContainsFunc(ByJob(slices.Clone(ranks)), func(job []Rank) bool { return stalled(job, Window) })
}

func addWitnesses(job []Rank) {
	witnesses := inspect.Witnesses(summaries(job))
	for i := range job {
		job[i].Witnesses = map[string]stall.Witness{}
		for _, s := range stall.Expand(summaries(job[i : i+1])) {
			job[i].Witnesses[s.Key()] = witnesses[s.Key()]
		}
	}
}

// judge says whom the ranks of one job wait for.
func judge(ranks []Rank) stall.Verdict {
	var e stall.Evidence
	for _, r := range ranks {
		e.Add(stall.Evidence{NCCL: r.NCCL, Ranks: r.Witnesses})
	}
	v := stall.Judge(summaries(ranks), Window, e)
	// Alone, or among a few of a larger job, a rank that merely pauses holds nobody up.
	if v.Waiters == 0 && (len(stall.Expand(summaries(ranks))) == 1 || workers(ranks) < ranks[0].Job.Size) {
		v.Suspects = slices.DeleteFunc(v.Suspects, func(s stall.Summary) bool { return s.Wait != stall.Frozen && s.Wait != stall.Loader })
	}
	return v
}

// workers counts those that have a rank.
func workers(ranks []Rank) (n int) {
	for _, r := range ranks {
		if r.Role == string(roster.Worker) {
			n++
		}
	}
	return n
}
