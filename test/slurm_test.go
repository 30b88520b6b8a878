package test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// onEachSlurm runs a test on a cluster of each version of Slurm.
func onEachSlurm(t *testing.T, o options, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Parallel()
	for _, version := range []clustertest.Component{clustertest.Slurm, clustertest.Slurm2411} {
		t.Run(string(version), func(t *testing.T) {
			chosen := o
			chosen.Slurm = version
			test(t, newCluster(t, chosen))
		})
	}
}

func TestSlurmVersionIsTheOneChosen(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, Slurm: clustertest.Slurm2411})
	wantMatch(t, must(t, c, login, "srun scontrol show node node1"), `Version=24\.11\.`)
}

func TestSlurmLayouts(t *testing.T) { onEachSlurm(t, options{Nodes: 3}, slurmLayouts) }

func slurmLayouts(t *testing.T, c *cluster) {
	for _, tc := range []struct{ name, script, hosts string }{
		{"block", "srun -N2 --ntasks-per-node=2 $R", "1 1 2 2"},
		{"one node", "srun -N1 -n3 $R", "1 1 1"},
		{"uneven", "srun -N3 -n5 $R", "1 1 1 2 3"},
		{"cyclic", "srun -N2 --ntasks-per-node=2 -m cyclic $R", "1 2 1 2"},
		{"plane", "srun -N2 --ntasks-per-node=4 -m plane=2 $R", "1 1 2 2 1 1 2 2"},
		{"arbitrary", `printf 'node%d\n' 3 1 2 1 >hosts; SLURM_HOSTFILE=hosts srun -n4 -m arbitrary $R`, "3 1 2 1"},
		{"heterogeneous", "srun -n1 -w node1 $R : -n2 -w node2 $R", "1 2 2"},
		{"heterogeneous reversed", "srun -n1 -w node3 $R : -n2 -w node1 $R", "3 1 1"},
		{"part of an allocation", `batch -N3 --ntasks-per-node=2 --wrap "srun -N2 -n2 --ntasks-per-node=1 -r1 $R"`, "2 3"},
		{"preserve-env", `batch -N2 -n6 --wrap "srun --preserve-env -N1 -n2 $R"`, "1 1"},
		{"export none", "srun -N2 -n2 --export=NONE $R", "1 2"},
		{"pmi2", "srun -N2 -n3 --mpi=pmi2 $R", "1 1 2"},
		{"pmix", "srun -N2 -n3 --mpi=pmix $R", "1 1 2"},
		{"MPMD", `printf '%s\n' "0 $R" "1-2 env $R" >multi; srun -N2 -n3 --multi-prog multi`, "1 1 2"},
		{"under a wrapper", `srun -N2 -n2 bash -c "$R; true"`, "1 2"},
		{"nested under itself", `srun -N2 -n4 --ntasks-per-node=2 rankshim -- $R`, "1 1 2 2"},
		{"srun inside a lone rankshim", `batch -N2 -n2 --wrap "rankshim --quiet -- srun $R"`, "1 2"},
		{"leftovers of the old snippet", `RANK=0 WORLD_SIZE=64 LOCAL_RANK=0 srun -N2 -n2 $R`, "1 2"},
		{"another job's torchrun", `RANK=3 WORLD_SIZE=8 LOCAL_RANK=3 TORCHELASTIC_RUN_ID=x MASTER_ADDR=gone MASTER_PORT=1 srun -N2 -n2 $R`, "1 2"},
		{"another job's mpirun", `OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=8 srun -N2 -n2 $R`, "1 2"},
		{"srun --pty of rankshim itself", `script -qec "srun -N2 -n2 --pty bash -c '$R >>pty.out; true'" /dev/null; cat pty.out`, "1 2"},
		{"srun typed in salloc's shell", `echo "srun $R; exit" | script -qec 'salloc -N2 -n2' /dev/null`, "1 2"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			hosts := strings.Fields(regexp.MustCompile(`\d`).ReplaceAllString(tc.hosts, "node$0"))
			r := c.Run(t, login, fmt.Sprintf("%sR='%s -- %s'; %s", batch, clustertest.Rankshim(t), sum(t), tc.script))
			wantSum(t, r, hosts[0], hosts...)
		})
	}
}

func TestSlurmShellsRunAlone(t *testing.T) { onEachSlurm(t, options{}, slurmShellsRunAlone) }

func slurmShellsRunAlone(t *testing.T, c *cluster) {
	for _, tc := range []struct{ name, script, host string }{
		{"batch script", `batch -N2 -n4 --wrap "$R"`, "node1"},
		{"salloc", `salloc -N2 -n4 $R`, "login"},
		{"salloc's interactive step", `echo "$R; exit" | script -qec 'salloc -N2 -n4' /dev/null`, "node1"},
		{"srun --pty bash", `echo "$R; exit" | script -qec 'srun -N2 -n4 --pty bash' /dev/null`, "node1"},
		// The new job has the shape of the step, so that no variable gives it away.
		{"batch job from inside a step", `export -f batch; srun -N2 -n2 bash -c '[ $SLURM_PROCID = 1 ] || batch -N2 -n2 --wrap "exec $R"'`, "node1"},
		{"batch job from inside a trainer", `export -f batch; srun -N2 -n2 rankshim bash -c '[ $RANK = 0 ] || batch -N2 -n2 --wrap "$R"'`, "node1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := c.Run(t, login, fmt.Sprintf("%sexport R='rankshim -- %s'; %s", batch, sum(t), tc.script))
			if strings.HasPrefix(tc.name, "batch") { // nobody would read a warning
				wantOnce(t, r, 0, `^rankshim: running alone in an allocation of \d tasks; .*srun`)
				wantLines(t, r, nil)
				r = c.Run(t, login, fmt.Sprintf("%sexport R='rankshim --nnodes=1 -- %s'; %s", batch, sum(t), tc.script))
				wantSum(t, r, "127.0.0.1", tc.host)
				return
			}
			wantLines(t, r, sumLines("127.0.0.1", tc.host))
			wantOnce(t, r, 0, `warning: running alone in an allocation of \d tasks; .*srun`)
		})
	}
}

func TestSlurmJobsNeverMix(t *testing.T) {
	c := newCluster(t, options{})
	two := sumLines("node1", "node1", "node2")
	t.Run("array elements", func(t *testing.T) {
		r := c.Run(t, login, batch+`batch --array=1-3 -N2 -n2 --wrap "srun rankshim `+sum(t)+`"`)
		wantLines(t, r, slices.Repeat(two, 3))
	})
	t.Run("one step, twice", func(t *testing.T) {
		r := c.Run(t, login, fmt.Sprintf(`srun -N2 -n2 bash -c 'rankshim %s && rankshim %[1]s'`, sum(t)))
		wantLines(t, r, slices.Repeat(two, 2))
	})
	t.Run("requeued", func(t *testing.T) {
		r := c.Run(t, login, `job=$(sbatch --parsable --requeue --open-mode=append -o requeue.out -N2 -n2 --wrap '
				srun rankshim `+sum(t)+`; [ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 100; }')
			until scontrol show job $job | grep -q 'JobState=PENDING.*BeginTime'; do sleep 0.1; done
			sleep 2 # Slurm refuses a credential from the second in which it revoked the last
			scontrol update job=$job StartTime=now
			until [[ $(grep -c sum= requeue.out) == 4 ]]; do sleep 0.1; done; cat requeue.out`)
		wantLines(t, r, slices.Repeat(two, 2))
	})
	t.Run("64 steps get ports of their own", func(t *testing.T) {
		// No trainer binds its port, and none ends until all have one.
		out := must(t, c, login, `salloc -N1 -n2 bash -c 'for i in $(seq 64); do
			srun --overlap -n2 rankshim sh -c "[ \$RANK = 1 ] || { echo \$MASTER_PORT >>ports; until [ \$(wc -l <ports) = 64 ]; do sleep 1; done; }" &
		done; wait'; sort -n ports`)
		last := 0
		for _, text := range strings.Fields(out) {
			port, _ := strconv.Atoi(text)
			if port < last+3 || port+2 >= 32768 {
				t.Fatalf("port %d follows %d, or is ephemeral: %s", port, last, out)
			}
			last = port
		}
		if len(strings.Fields(out)) != 64 {
			t.Errorf("want 64 ports, got %s", out)
		}
	})
}

func TestSlurm128TasksOn16Nodes(t *testing.T) {
	c := clustertest.New(t, options{Nodes: 16})
	var hosts []string
	for rank := range 128 {
		hosts = append(hosts, fmt.Sprint("node", rank/8+1))
	}
	wantSum(t, c.Run(t, login, "srun -N16 -n128 rankshim "+sum(t)), "node1", hosts...)
}

func TestSlurmGPUs(t *testing.T) {
	c := newCluster(t, options{})
	const show = ` sh -c 'echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES $RANKSHIM_DEVICE_INDEX $RANKSHIM_LOCAL_RANK'`
	for _, tc := range []struct{ name, launch, want, warning string }{
		{"shared list", "srun -N1 -n2 --gpus-per-node=2 rankshim", "0 0 0,1 0;1 1 0,1 1", ""},
		{"two each", "srun -N1 -n2 --gpus-per-task=2 rankshim", "0 0 0,1 0;1 1 2,3 0", ""},
		{"one each", "srun -N2 --ntasks-per-node=2 --gpus-per-task=1 rankshim", "0 0 0 0;1 1 1 0;2 0 0 0;3 1 1 0",
			`LOCAL_RANK is past .* node\[1-2\].*--gpus-per-node.*--virtual-local-rank`},
		{"virtual", "srun -N1 -n2 --gpus-per-node=2 rankshim --virtual-local-rank", "0 0 0 0 0;1 0 1 0 1", ""},
		{"too few", "srun -N1 -n3 --gpus-per-node=2 rankshim --virtual-local-rank", "0 0 0 0 0;1 0 1 0 1;2 0 0 0 2",
			"^rankshim: warning: 3 ranks share 2 GPUs on node1$"},
		{"one task where four were meant", "srun -N2 --gpus-per-node=4 rankshim", "0 0 0,1,2,3 0;1 0 0,1,2,3 0",
			"one rank has a node's 4 GPUs.*--ntasks-per-node=4"},
		{"one task that was meant", "salloc -n1 --gpus-per-task=2 srun rankshim", "0 0 0,1 0", ""},
		{"a worker per GPU on unequal nodes", "srun -n1 -w node1 --gres=gpu:1 rankshim --nproc-per-node=gpu" + show +
			" : -n1 -w node2 --gres=gpu:2 rankshim --nproc-per-node=gpu", "0 0 0 0;1 0 0,1 0;2 1 0,1 1", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := c.Run(t, login, tc.launch+show)
			if got := strings.Join(lines(r.Stdout), ";"); got != tc.want || tc.warning == "" && len(messages(r)) > 0 {
				t.Errorf("want %q, got %s", tc.want, r)
			}
			if tc.warning != "" {
				wantOnce(t, r, 0, tc.warning)
			}
		})
	}
	wantRefusal(t, c.Run(t, login, "srun -N1 -n3 --gpus-per-node=2 rankshim --strict echo started"), 125, "--strict: 3 ranks share 2 GPUs")
	wantRefusal(t, c.Run(t, login, "srun -N1 -n2 --gpus-per-node=2 rankshim --nproc-per-node=gpu echo started"), 125,
		"2 tasks on node1 would start 4 workers on the same 2 GPUs; .*--ntasks-per-node=1")
}

func TestCheck(t *testing.T) {
	c := newCluster(t, options{Nodes: 4})
	const odd = `srun -N4 --ntasks-per-node=2 --gpus-per-node=2 bash -c '[ $SLURMD_NODENAME = node3 ] && CUDA_VISIBLE_DEVICES=1; exec rankshim "$@"' - `
	r := c.Run(t, login, odd+"--check echo started")
	wantMatch(t, r.Stdout, `^NODES .*\nnode\[1-2,4\] +0-3,6-7 +\S+ +2 +2 +2 .*\nnode3 +4-5 +`+c.Addr("node3")+` +2 +1 +1 .*\n\n`+
		`launcher  slurm\nranks     8\nmaster    node1:\d+ \(rank 0's host name.*\nprotected by MUNGE.*\n$`)
	wantMatch(t, r.Stderr, "warning: 2 ranks share 1 GPU on node3\n")
	wantMatch(t, r.Stderr, "warning: other nodes have 2 GPUs, but there are only 1 on node3")
	if strict := c.Run(t, login, odd+"--check --json --strict"); r.Status != 0 || strict.Status != 125 {
		t.Errorf("want statuses 0 and 125, got %s\n%s", r, strict)
	} else {
		wantMatch(t, strict.Stdout, `(?s)^\{\n  "launcher": "slurm",\n  "world_size": 8,.*"name": "node4".*\}\n$`)
	}
	r = c.Run(t, login, "srun -N2 -n2 --gpus-per-node=4 taskset -c 0 rankshim --check")
	wantMatch(t, r.Stderr, `no rank has 3 of the 4 GPUs on node\[1-2\]`)
	wantMatch(t, r.Stderr, `ranks are confined to one core on node\[1-2\]`)
}
