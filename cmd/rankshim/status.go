package main

// --status: which jobs are meant.

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/hang/status"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/supervise/history"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func showStatus(f *flags.Settings) error {
	if os.Getenv(status.StepVariable) != "" {
		answer, err := status.Answer()
		if err != nil {
			return err
		}
		return output(answer)
	}
	job := strings.Join(f.Command, "")
	if info, err := os.Stat(job); strings.Contains(job, "/") || err == nil && info.IsDir() && !isSlurmJob(job) {
		return showHistory(job, f)
	}
	id, _ := bootstrap.Detect(bootstrap.Self())
	onEachNode := id.Size > 1 && !id.Traits().AlreadyBootstrapped
	if onEachNode && id.LocalRank > 0 {
		return nil
	}
	q := status.Query{Sample: f.Sample, Stacks: f.Verbose}
	find := func(q status.Query) ([]status.Rank, []string, error) { return findRanks(job, onEachNode, q) }
	ranks, silent, err := status.Look(find, q, func() {
		say("all ranks stand still; if they stay so for " + words.Span(status.Patience) + ", NCCL is asked for its counts")
	})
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
	report := status.NewReport(ranks, silent, q)
	if f.JSON {
		return output(words.JSON(report))
	}
	return output(words.Printable(report.Text))
}

func isSlurmJob(job string) bool { return job != "" && strings.Trim(job, "0123456789_+") == "" }

func showHistory(dir string, f *flags.Settings) error {
	switch h, err := history.Read(dir); {
	case f.Sample > 0:
		return errors.New("--sample needs a running job; give its Slurm job id, not a folder")
	case err != nil:
		return fmt.Errorf("--status: %w", err)
	case f.JSON:
		return output(words.JSON(h))
	default:
		return output(words.Printable(h.Text(f.Verbose)))
	}
}

// findRanks takes a run id, a Slurm job, or nothing for all that run here.
func findRanks(job string, onlyHere bool, q status.Query) (ranks []status.Rank, silent []string, err error) {
	if isSlurmJob(job) && !onlyHere {
		ranks, silent, err = status.OfSlurmJob(job, q)
		if err == nil && len(ranks)+len(silent) == 0 {
			err = fmt.Errorf("job %s has no trainer that rankshim or torchrun started; it may still be waiting for its ranks", job)
		}
		return ranks, silent, err
	}
	if job != "" {
		q.Jobs = []string{job}
	}
	ranks = status.Local(q)
	switch {
	case len(ranks) > 0 || onlyHere:
		return ranks, nil, nil
	case job == "":
		return nil, nil, errors.New("no job of yours is running on this host; " +
			"for one elsewhere, give its Slurm job id, as in rankshim --status 1234")
	}
	return nil, nil, fmt.Errorf("no job of yours on this host has the RANKSHIM_RUN_ID %q, and it is no Slurm job id or folder", job)
}
