// Package status finds running jobs and samples their ranks, for --status.
//
// A supervisor is asked, since under Yama only it may read its workers' stacks.
// Exec'd trainers are found by RANKSHIM_RUN_ID and read directly. Either way only
// the job's owner, or root, learns anything.
package status

import (
	"cmp"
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

// Rank is one process of a job.
type Rank struct {
	Job           Job `json:"job"`
	stall.Summary `json:"summary"`
	Stacks        string `json:"stacks,omitempty"` // all of them, in full
}

// Local returns this host's ranks of the jobs that match.
func Local(match func(Job) bool) []Rank {
	ranks := slices.DeleteFunc(askSupervisors(), func(r Rank) bool { return !match(r.Job) })
	type key struct{ run, name string }
	seen := map[key]bool{}
	for _, r := range ranks {
		seen[key{r.Job.RunID, r.Name}] = true
	}
	answered := len(ranks)
	found := inspect.Find("RANKSHIM_RUN_ID")
	runOf := map[int]string{}
	for _, p := range found {
		runOf[p.PID] = p.Getenv("RANKSHIM_RUN_ID")
	}
	for _, p := range found {
		r := identify(p)
		// Its descendants have the variable too.
		if k := (key{r.Job.RunID, r.Name}); runOf[p.Parent] != r.Job.RunID && !seen[k] && match(r.Job) {
			seen[k], ranks = true, append(ranks, r)
		}
	}
	Observe(ranks[answered:])
	return ranks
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
	process := roster.Process{Role: roster.Role(cmp.Or(p.Getenv("RANKSHIM_ROLE"), string(roster.Worker))), Index: index}
	return Rank{
		Job: Job{RunID: p.Getenv("RANKSHIM_RUN_ID"), SlurmJob: p.Getenv("SLURM_JOB_ID"), Size: size},
		Summary: stall.Summary{PID: p.PID, Rank: stall.Rank{
			Name: process.String(), Role: string(process.Role), Index: process.Index,
			Node: p.Getenv("RANKSHIM_NODE_NAME"), Serves: process.Role != roster.Worker,
		}},
	}
}

// Observe samples the ranks, of which it needs the name and pid, for about a second.
func Observe(ranks []Rank) {
	if len(ranks) == 0 {
		return
	}
	followers := make([]*inspect.Follower, len(ranks))
	for i, r := range ranks {
		followers[i] = inspect.Follow(r.PID, r.Rank)
	}
	inspect.SampleAll(followers, true)
	for range 3 {
		time.Sleep(Window / 2)
		inspect.SampleAll(followers, true)
	}
	for i, f := range followers {
		summary, sample := f.Latest()
		summary.PID = cmp.Or(summary.PID, ranks[i].PID)
		ranks[i].Summary, ranks[i].Stacks = summary, sample.Stacks()
	}
}

// Judge says whom the ranks of one job wait for.
func Judge(ranks []Rank) stall.Verdict {
	summaries := make([]stall.Summary, len(ranks))
	for i, r := range ranks {
		summaries[i] = r.Summary
	}
	v := stall.Judge(summaries, Window)
	// Alone, or among a few of a larger job, a rank that merely pauses holds nobody up.
	if v.Waiters == 0 && (len(ranks) == 1 || Workers(ranks) < ranks[0].Job.Size) {
		v.Suspects = slices.DeleteFunc(v.Suspects, func(s stall.Summary) bool { return s.Wait != stall.Frozen && s.Wait != stall.Loader })
	}
	return v
}

// Workers counts those that have a rank.
func Workers(ranks []Rank) (n int) {
	for _, r := range ranks {
		if r.Role == string(roster.Worker) {
			n++
		}
	}
	return n
}
