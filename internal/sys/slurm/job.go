package slurm

// What rankshim asks of Slurm about its own job.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// Job is the Slurm job that this process runs in.
type Job struct {
	ID       string
	Element  string // such as 41_3, in an array
	Requeues int    // so far
}

// name is for scontrol. An element's ID may stand for the whole array.
func (j Job) name() string { return cmp.Or(j.Element, j.ID) }

var errNoJob = errors.New("this is not a Slurm job; submit it with sbatch")

// Own reads the environment. ID is empty outside Slurm.
func Own() Job {
	j := Job{ID: os.Getenv("SLURM_JOB_ID")}
	j.Requeues, _ = strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT"))
	if index := os.Getenv("SLURM_ARRAY_TASK_ID"); index != "" {
		j.Element = os.Getenv("SLURM_ARRAY_JOB_ID") + "_" + index
	}
	return j
}

// A description is scontrol's KEY=value words.
type description []string

func (j Job) describe() (description, error) {
	text, err := Run("scontrol", "--oneliner", "show", "job", j.name())
	_, fields, _ := strings.Cut(text, " UserId=") // after the job's name, which may hold anything
	return strings.Fields(fields), err
}

func (d description) get(key string) string { return words.Value(d, key) }

// WhyNoRequeue returns nil if the job can be requeued.
func (j Job) WhyNoRequeue() error {
	if j.ID == "" {
		return errNoJob
	}
	d, err := j.describe()
	switch {
	case err != nil:
		return fmt.Errorf("scontrol does not work here (%w); in a container, put rankshim outside it", err)
	case d.get("BatchFlag") == "0":
		return errors.New("only batch jobs can be; submit it with sbatch")
	case d.get("Requeue") == "0":
		return errors.New("this job has Slurm's Requeue=0; add #SBATCH --requeue")
	}
	return nil
}

// Requeue does nothing if the job was requeued already, as Lightning does, or
// cancelled: Slurm would start even a finished job again. A TERM counts as a
// cancellation, unless it came with the time limit.
func (j Job) Requeue(afterTERM bool) (done bool, text string) { return j.requeue(afterTERM, false) }

// requeue looks again after a TERM. If we have asked, that may be Slurm's answer to us.
func (j Job) requeue(afterTERM, asked bool) (done bool, text string) {
	if j.ID == "" { // scontrol must not be left to interpret an empty id
		return false, "warning: the job could not be requeued: " + errNoJob.Error()
	}
	d, err := j.describe()
	timeUp := d.get("Reason") == "TimeLimit"
	switch {
	case err != nil:
	case d.get("Restarts") != strconv.Itoa(j.Requeues) || d.get("JobState") == "PENDING":
		if !asked {
			return false, "job " + j.name() + " has been requeued already"
		}
	case !timeUp && (afterTERM || d.get("JobState") != "RUNNING"):
		return false, "job " + j.name() + " is not requeued, since it was told to end"
	default:
		asked = true
		_, err = Run("scontrol", "requeue", j.name())
	}
	if errors.Is(err, errTerminated) {
		return j.requeue(true, asked)
	}
	if err != nil {
		return false, fmt.Sprintf("warning: job %s could not be requeued: %v", j.name(), err)
	}
	return true, "job " + j.name() + " is requeued"
}

// Drop gives lost nodes back, or Slurm would end the job when it finds them down.
// The batch script's own node cannot be given back.
func (j Job) Drop(ctx context.Context, lost []string) (err error) {
	// Slurm refuses until its accounting database has recorded the last change.
	for range 6 {
		err = j.drop(ctx, lost)
		if err == nil || !strings.Contains(err.Error(), "try again") || !waiting.Sleep(ctx, 5*time.Second) {
			break
		}
	}
	return err
}

func (j Job) drop(ctx context.Context, lost []string) error {
	d, err := j.describe()
	if err != nil {
		return err
	}
	nodes, _ := hostlist.Expand(d.get("NodeList"))
	kept := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		return slices.Contains(lost, node) && (node != d.get("BatchHost") || d.get("BatchFlag") == "0")
	})
	if len(kept) == len(nodes) {
		return nil
	}
	// It leaves scripts for the shell in its working directory.
	dir, err := os.MkdirTemp("", "rankshim-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	_, err = runIn(ctx, dir, "scontrol", "update", "job="+j.name(), "nodelist="+hostlist.Fold(kept))
	return err
}

// Reaches reports whether Slurm can start a task on a node now.
func (j Job) Reaches(node string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	return Overlap(ctx, j.ID, []string{node}, "--export=NONE", "/bin/true").Run() == nil
}

// Tasks counts a step's tasks that run on a node. It gives -1 if Slurm does not say.
func (j Job) Tasks(step, node string) int {
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	out, _ := Overlap(ctx, j.ID, []string{node}, "scontrol", "listpids", step).CombinedOutput()
	if !strings.Contains(string(out), "LOCALID") && !strings.Contains(string(out), "does not exist on") {
		return -1
	}
	// PID JOBID STEPID LOCALID GLOBALID; the last two are "-" for a task's children.
	return len(regexp.MustCompile(`(?m)^\s*\d+ +\S+ +\S+ +\d+ +\d+`).FindAll(out, -1))
}
