package supervise

// --spare-nodes: the srun command for a step that rankshim starts itself.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// allocation returns the nodes of the Slurm job in which this process is to start steps.
func allocation(t *spec.Task) ([]string, error) {
	nodes, err := hostlist.Expand(t.Env.Get("SLURM_JOB_NODELIST"))
	switch {
	case t.ID.Size > 1 || t.Traits.SlurmStep || t.Traits.AlreadyBootstrapped:
		return nil, errors.New("--spare-nodes starts the step itself; " +
			"remove the launcher before rankshim, and give srun's flags in --srun-args")
	case err != nil || len(nodes) == 0 || t.Env.Get("SLURM_JOB_ID") == "":
		return nil, errors.New("--spare-nodes needs a Slurm allocation; run it in a batch script or under salloc")
	case t.Env.Get("SLURM_HET_SIZE") != "":
		return nil, errors.New("--spare-nodes cannot exchange the nodes of a heterogeneous job; use srun rankshim")
	case t.SpareNodes >= len(nodes):
		return nil, fmt.Errorf("--spare-nodes=%d leaves none of the job's %d nodes to train on; ask for more nodes",
			t.SpareNodes, len(nodes))
	}
	_, err = stepSize(t, len(nodes)-t.SpareNodes)
	return nodes, err
}

// stepSize returns how many tasks a step on so many nodes has.
func stepSize(t *spec.Task, nodes int) (int, error) {
	for _, name := range [][2]string{{"--nodes", "-N"}, {"--nodelist", "-w"}, {"--exclude", "-x"}, {"--relative", "-r"}, {"--jobid", ""}} {
		if _, given := srunOption(t.SrunArgs, name[0], name[1]); given {
			return 0, fmt.Errorf("--srun-args has %s, but rankshim chooses the step's nodes; remove it", name[0])
		}
	}
	text, total := srunOption(t.SrunArgs, "--ntasks", "-n")
	if !total {
		perNode, given := srunOption(t.SrunArgs, "--ntasks-per-node", "")
		if !given {
			return nodes, nil
		}
		text = perNode
	}
	count, ok := words.Int(text, 1, 1<<20)
	switch {
	case !ok:
		return 0, fmt.Errorf("--srun-args has %q for a number of tasks; give a whole number", text)
	case total && count < nodes:
		return 0, fmt.Errorf("--srun-args asks for %d tasks on %d nodes; give each node one at least, or raise --spare-nodes", count, nodes)
	case total:
		return count, nil
	}
	return count * nodes, nil
}

// srunOption finds the last of --long=V, --long V, -sV and -s V.
func srunOption(args []string, long, short string) (value string, given bool) {
	for i, arg := range args {
		switch {
		case arg == long || arg == short && short != "":
			value, given = strings.Join(args[i+1:min(i+2, len(args))], ""), true
		case strings.HasPrefix(arg, long+"="):
			value, given = arg[len(long)+1:], true
		case short != "" && strings.HasPrefix(arg, short):
			value, given = arg[len(short):], true
		}
	}
	return value, given
}

// srunCommand returns the command that runs this rankshim on these nodes, and its environment.
func srunCommand(t *spec.Task, nodes []string) (argv, env []string) {
	tasks, _ := stepSize(t, len(nodes)) // allocation has told of a mistake
	// The last step may linger on a lost node. A site's defaults must not end this one.
	argv = []string{"srun", "--overlap", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL",
		"--nodes=" + strconv.Itoa(len(nodes)), "--nodelist=" + hostlist.Fold(nodes), "--ntasks=" + strconv.Itoa(tasks)}
	if tasks == len(nodes) {
		argv = append(argv, "--ntasks-per-node=1")
	}
	own := t.Env.Clone()
	// These count the spares too.
	own.Unset("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")
	return slices.Concat(argv, t.SrunArgs, t.Argv), own.List()
}

// managerSpec makes the process that starts a step one more task, the last, with nothing to run.
func managerSpec(t spec.Task, tasks int) *spec.Spec {
	t.Settings = new(*t.Settings)
	t.ID = bootstrap.Identity{Launcher: "slurm", Rank: tasks, Size: tasks + 1, Node: t.ID.Node, LocalRank: -1}
	t.Traits, t.Interface = t.ID.Traits(), ""
	return &spec.Spec{Task: t, Runners: []spec.Runner{{}}}
}
