package status

// When --status asks NCCL. Asking has crashed jobs, and a look must not. So only NCCL 2.29 or later
// is asked, and only about a job of which every rank has been seen to stand still for some time.

import (
	"slices"
	"time"

	"github.com/rankshim/rankshim/internal/hang/inspect"
)

const (
	// Patience is how long that is. A rank that loads data moves, reads or has a loader at work.
	Patience  = 20 * time.Second
	ncclLimit = 2 * time.Second
)

// A Finder returns the ranks that a query matches, and the nodes that did not answer.
type Finder func(Query) (ranks []Rank, silent []string, err error)

// Look finds the ranks. If a job stands still, Look watches it for longer, after a call
// of announce, and then adds NCCL's account.
func Look(find Finder, q Query, announce func()) (ranks []Rank, silent []string, err error) {
	ranks, silent, err = find(q)
	if q.Sample > 0 {
		return ranks, silent, err
	}
	if len(stalledJobs(ranks, Window)) > len(stalledJobs(ranks, Patience)) {
		announce()
		longer := q
		longer.Watch = Patience
		ranks, silent, err = find(longer)
	}
	q.AskNCCL = stalledJobs(ranks, Patience)
	if q.AskNCCL == nil {
		return ranks, silent, err
	}
	answers, _, _ := find(q) // without them, the stacks are still worth showing
	for _, answer := range answers {
		i := slices.IndexFunc(ranks, func(r Rank) bool { return answer.NCCL != nil && r.key() == answer.key() })
		if i >= 0 {
			ranks[i].NCCL = answer.NCCL
		}
	}
	return ranks, silent, err
}

// stalledJobs lists the run ids of the jobs that could be asked about, and have been still for so long.
func stalledJobs(ranks []Rank, length time.Duration) (ids []string) {
	for _, job := range ByJob(ranks) {
		if job[0].SafeToAsk && workers(job) >= job[0].Job.Size && stalled(job, length) {
			ids = append(ids, job[0].Job.RunID)
		}
	}
	return ids
}

func stalled(ranks []Rank, length time.Duration) bool {
	return !slices.ContainsFunc(ranks, func(r Rank) bool { return r.NoData < length })
}

// consultNCCL takes this host's ranks of a job, and does something only on rank 0's.
func consultNCCL(job []Rank, q Query) {
	switch {
	case job[0].Index != 0 || !stalled(job, Window):
	case slices.Contains(q.AskNCCL, job[0].Job.RunID):
		job[0].NCCL = inspect.AskNCCL(summaries(job), ncclLimit, false).NCCL
	default:
		job[0].SafeToAsk = inspect.NCCLIsSafeToAsk(summaries(job))
	}
}
