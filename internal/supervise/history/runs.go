package history

// Launches that share a --log-dir may be one run, across its requeues, or the trials of a sweep.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Run is a launch, with those that its requeues have led to.
type Run struct {
	Job       string   `json:"job,omitempty"` // Slurm's, such as 41 or 41_3
	Launches  []string `json:"launches"`      // their folders
	Overrides []string `json:"overrides"`
	Attempts  int      `json:"attempts"`
	Status    *int     `json:"status,omitempty"` // of its last attempt, as is Cause
	Cause     string   `json:"cause,omitempty"`
	Lost

	launches []*launch
	rows     []*Attempt // with the starts that failed
}

func (r *Run) last() *launch { return r.launches[len(r.launches)-1] }

// groupRuns takes the launches in the order of their starts.
func groupRuns(launches []*launch) (runs []*Run) {
	byJob := map[string][]*Run{}
	for _, l := range launches {
		r := resumedRun(byJob[l.job], l)
		if r == nil {
			r = &Run{Job: cmp.Or(l.element, l.job), Overrides: append([]string{}, l.overrides...)}
			runs, byJob[l.job] = append(runs, r), append(byJob[l.job], r)
		}
		r.launches, r.Launches = append(r.launches, l), append(r.Launches, l.name)
	}
	return runs
}

// resumedRun finds the run that l goes on with, among those of its job. A job's script may
// have several steps, so a run that was started alike comes first, and then one that asked for the requeue.
func resumedRun(runs []*Run, l *launch) (requeued *Run) {
	for _, r := range slices.Backward(runs) {
		before := r.last()
		// Early releases did not count requeues, and without srun they did not record the job.
		follows := l.requeues > before.requeues && (l.job != "" || l.requeues == before.requeues+1) || l.job != "" && before.requeued && !l.fields
		switch {
		case !follows:
		case slices.Equal(l.settings(), before.settings()):
			return r
		case requeued == nil && l.job != "" && (before.requeued || len(runs) == 1):
			requeued = r
		}
	}
	return requeued
}

// settings are the words that may tell one trial from another.
func (l *launch) settings() []string { return slices.Concat(l.overrides, l.command) }

// runsTable gives each run a row, with the overrides and arguments that not all runs have.
func (h *History) runsTable() string {
	counts := map[string]int{}
	own := func(r *Run) (unique []string) {
		for _, word := range r.launches[0].settings() {
			if !slices.Contains(unique, word) {
				unique = append(unique, word)
			}
		}
		return unique
	}
	for _, r := range h.Runs {
		for _, word := range own(r) {
			counts[word]++
		}
	}
	rows := []string{"RUN\tWITH\tATTEMPTS\tLOST\tEND"}
	for _, r := range h.Runs {
		differs := slices.DeleteFunc(own(r), func(word string) bool { return counts[word] == len(h.Runs) })
		with := strings.Join(strings.Fields(strings.Join(differs, " ")), " ")
		rows = append(rows, fmt.Sprintf("%s\t%.200s\t%d\t%s\t%s", r.name(), cmp.Or(with, "-"), r.Attempts, span(r.Total), cmp.Or(r.Cause, noEnd)))
	}
	return words.Table(rows)
}

func (r *Run) name() string {
	if r.Job == "" {
		return r.Launches[0]
	}
	return "job " + r.Job
}
