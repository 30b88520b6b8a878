package test

// --spare-nodes and --requeue, on real Slurm.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// where runs until the file "done" appears, and says where it is in each attempt.
const where = ` sh -c 'echo attempt$TORCHELASTIC_RESTART_COUNT:$RANK/$WORLD_SIZE@$HOSTNAME; until [ -e done ]; do sleep 0.1; done'`

func awaitAttempt(t *testing.T, job *clustertest.Job, attempt int, nodes ...string) {
	t.Helper()
	for rank, node := range nodes {
		job.AwaitOutput(t, fmt.Sprintf("attempt%d:%d/%d@%s\n", attempt, rank, len(nodes), node))
	}
}

func TestSparesReplaceBadNodes(t *testing.T) {
	c := newCluster(t, options{Nodes: 6})
	job := c.Background(t, login, `exec salloc -Q -N6 rankshim --spare-nodes=4 --node-timeout=3 --log-dir=logs \
		--before='sh -c "echo $RANKSHIM_NODE_NAME >>checked; [ $RANKSHIM_NODE_NAME != node2 ] || { sleep 1; exit 1; }"'`+where)
	awaitAttempt(t, job, 0, "node1", "node3")
	killNode(t, c, "node4") // a spare
	killNode(t, c, "node1")
	awaitAttempt(t, job, 1, "node3", "node5")
	cutNode(t, c, "node3")
	awaitAttempt(t, job, 2, "node5", "node6")
	if i := slices.IndexFunc(c.Processes("node3"), func(p clustertest.Process) bool { return strings.HasPrefix(p.Command, "sh -c echo") }); i >= 0 {
		t.Errorf("two attempts train at once: %v", c.Processes("node3"))
	}
	wantMatch(t, must(t, c, login, "squeue -h -o %N; sort checked | xargs"), `^node\[2[-,][^1]*6\]\nnode1 node2 node3 node5 node6\n$`)
	killNode(t, c, "node6")
	r := job.Wait(t)
	wantMatch(t, r.Stderr, `(?s)--before on node2 exited with status 1\n  replacing: node2 by node3\n`+
		`.*rank 0 on node1 vanished: its connection closed\n.*  replacing: node1 by node4\n  restarting the job: restart 1 of 4\n`+
		`.*on node4 could not start: .*  replacing: node4 by node5\n.*rank 0 on node3 vanished: no word from it for 3s\n.*  replacing: node3 by node6\n`+
		`.*rank 1 on node6 vanished.*  not restarted: no spare node is left\n  bad nodes, for sbatch: --exclude=node\[1-4,6\]\n`)
	if v := savedVerdict(t, c, "logs/.latest/verdict.json"); r.Status != 125 || v.BadNodes != "node[1-4,6]" {
		t.Errorf("got %+v and %s", v, r)
	}
	wantMatch(t, must(t, c, login, "ls -A . | grep -c resize; grep -c '\"event\":\"replace\"' logs/*/events.jsonl"), "^0\n4\n$")
}

func TestASpareReplacesANodeWithABrokenGPU(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	job := c.Background(t, login, gpusOnEachNode(t)+`exec salloc -Q -N3 rankshim --spare-nodes=1 --max-restarts=3 --log-dir=logs \
		sh -c 'echo attempt$TORCHELASTIC_RESTART_COUNT:$RANK/$WORLD_SIZE@$HOSTNAME; until [ -e $HOSTNAME/FAKE_NVML_LOST ]; do sleep 0.1; done; exit 1'`)
	awaitAttempt(t, job, 0, "node1", "node2")
	must(t, c, login, "echo 0 >lost; mv lost node2/FAKE_NVML_LOST")
	awaitAttempt(t, job, 1, "node1", "node3")
	must(t, c, login, "echo 0 >lost; mv lost node1/FAKE_NVML_LOST")
	wantMatch(t, job.Wait(t).Stderr, `(?s)on node2: GPU \S+ is lost.*replacing: node2 by node3\n.*on node1: GPU \S+ is lost.*no spare node is left\n.*--exclude=node\[1-2\]\n`)
	wantMatch(t, must(t, c, login, "rankshim --status logs"), `\n1 .* node\[1-2\] +on node2, GPU \S+ is lost.*\n2 .* node\[1,3\] +on node1, GPU \S+ is lost`)
}

// gpusOnEachNode is shell: in a manager's steps, each node has a GPU that the files in its folder steer.
func gpusOnEachNode(t testing.TB) string {
	return `mkdir node1 node2 node3; printf '#!/bin/sh\necho export FAKE_NVML_DIR=$PWD/$SLURMD_NODENAME\n' >prolog; chmod +x prolog
		export CUDA_VISIBLE_DEVICES=0 FAKE_NVML_GPUS=1 RANKSHIM_SRUN_ARGS=--task-prolog=$PWD/prolog LD_LIBRARY_PATH=` + clustertest.NVMLDouble(t) + "; "
}

func TestABugUsesNoSpare(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	r := c.Run(t, login, `salloc -Q -N3 --ntasks-per-node=3 rankshim --spare-nodes=1 --srun-args='--ntasks-per-node 2' \
		sh -c 'echo $RANK/$WORLD_SIZE@$HOSTNAME $SLURM_STEP_ID$RANKSHIM_DRIVER; sleep 1; [ $RANK != 3 ] || exit 7'`)
	wantMessages(t, r, 7, "rank 3 on node2 exited with status 7", "rank 3 on node2 exited with status 7")
	if got := strings.Join(lines(r.Stdout), ";"); got != "0/4@node1 0;0/4@node1 0;1/4@node1 0;1/4@node1 0;2/4@node2 0;2/4@node2 0;3/4@node2 0;3/4@node2 0" {
		t.Errorf("want two attempts in one step, got %s", r)
	}
	wantSum(t, c.Run(t, login, batch+`batch -N3 --gpus-per-node=2 --wrap "rankshim --spare-nodes=1 --nproc-per-node=gpu `+sum(t)+`"`), "node1", "node1", "node1", "node2", "node2")
	wantMatch(t, must(t, c, login, "salloc -Q -N3 rankshim --spare-nodes=1 --check"), `\nnode\[1-3\] `)
	for script, want := range map[string]string{
		"rankshim --spare-nodes=1":                                "needs a Slurm allocation",
		"salloc -Q -N2 rankshim --spare-nodes=2":                  "leaves none of the job's 2 nodes",
		"srun -N1 -n2 rankshim --spare-nodes=1":                   "remove the launcher before rankshim",
		"salloc -Q -N2 rankshim --spare-nodes=1 --srun-args=-N2":  "rankshim chooses the step's nodes",
		"salloc -Q -N2 rankshim --spare-nodes=1 --srun-args=--no": "srun ended with exit status",
	} {
		wantRefusal(t, c.Run(t, login, script+" echo started"), 125, want)
	}
	wantRefusal(t, c.Run(t, login, "salloc -Q -N2 rankshim --spare-nodes=1 absent"), 127, `rank 0 on node1: command "absent" not found`)
}

func TestFreshStepsLetMPIRestart(t *testing.T) {
	c := newCluster(t, options{})
	r := c.Run(t, login, `salloc -Q -N2 --ntasks-per-node=2 rankshim --spare-nodes=0 --max-restarts=2 --srun-args='--mpi=pmix --ntasks-per-node=2' \
		sh -c '$0 || exit; echo step$SLURM_STEP_ID; sleep 1; [ $RANK != 3 -o $TORCHELASTIC_RESTART_COUNT = 2 ]' `+
		clustertest.BuildMPI(t, clustertest.OpenMPI4, "testdata/mpi/allreduce.c"))
	wantMessages(t, r, 0, "rank 3 on node2 exited with status 1", "rank 3 on node2 exited with status 1")
	wantMatch(t, strings.Join(lines(r.Stdout), " "), `^(step0 ){4}(step1 ){4}(step2 ){4}(sum=6 ?){12}$`)
}

func TestSignalsThroughAManager(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	const manager = `salloc -Q -N3 sh -c 'echo $$ >manager; exec "$@"' - rankshim --spare-nodes=1 --nproc-per-node=2 --grace=0.1`
	job := startWorkers(t, c, login, manager)
	want := []string{"up 0", "up 1", "up 2", "up 3"}
	for number, send := range map[int]string{
		15: "kill -TERM $(<manager)", 2: "kill -INT $(<manager)", 10: "scancel --me --signal=USR1", 12: "kill -USR2 $(<manager); scancel --me --signal=USR2",
	} {
		must(t, c, login, send)
		for rank := range 4 {
			want = append(want, fmt.Sprintf("rank %d got %d", rank, number))
			job.AwaitOutput(t, want[len(want)-1]+"\n")
		}
	}
	must(t, c, login, "sleep 1; touch done")
	if r := job.Wait(t); r.Status != 0 || !slices.Equal(lines(r.Stdout), slices.Sorted(slices.Values(want))) {
		t.Errorf("want each signal once, got %s", r)
	}

	// scancel signals the batch script, srun and the step alike.
	out := must(t, c, login, `job=$(sbatch --parsable -o out -N3 --wrap "exec rankshim --spare-nodes=1 bash -c 'trap \"sleep 2; echo saved; exit\" TERM; echo up; while :; do sleep 0.1 & wait; done'")
		until [[ $(grep -sc up out) = 2 ]]; do sleep 0.1; done; scancel $job; while [[ $(squeue -h -j $job) ]]; do sleep 0.1; done; grep -c saved out || cat out`)
	wantMatch(t, out, "^2\n$")
}

func TestALostManagerEndsTheJob(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	must(t, c, login, `sbatch -o out -N3 --wrap "rankshim --spare-nodes=0 --node-timeout=3 sh -c 'trap \"\" TERM; echo up; exec sleep 1000'"
		until [[ $(grep -sc up out) = 3 ]]; do sleep 0.1; done`)
	cutNode(t, c, "node1")
	for _, node := range []string{"node2", "node3"} {
		clustertest.Await(t, node+" to stop its worker", func() bool {
			return !slices.ContainsFunc(c.Processes(node), func(p clustertest.Process) bool { return p.Command == "sleep 1000" })
		})
	}
}

// requeued is shell: it waits for a job's requeue, and has it start without Slurm's two minutes' delay.
const requeued = `requeued() {
	until scontrol show job $1 | grep -q 'JobState=PENDING.*BeginTime'; do [[ $(squeue -h -j $1) ]] || return; sleep 0.1; done
	sleep 2 # Slurm refuses a credential from the second in which it revoked the last
	scontrol update job=$1 StartTime=now
}
ended() { while [[ $(squeue -h -j $1) ]]; do sleep 0.1; done; }
up() { until [[ $(cat $1 2>/dev/null | grep -c ^up) = $2 ]]; do sleep 0.1; done; }
`

func TestRequeue(t *testing.T) {
	c := newCluster(t, options{})
	must(t, c, login, `cat >train <<-'END'
		[ "$SLURM_RESTART_COUNT" ] && echo resumed $(cat $SLURM_JOB_ID.saved) && exit
		trap '[ $RANK = 1 ] || { sleep 3; $SELF; echo 42 >$SLURM_JOB_ID.saved; }; exit $STATUS' USR1
		echo up; until [ -e $SLURM_JOB_ID.done ]; do sleep 0.1 & wait; done
	END`)
	const submit = `job=$(sbatch --parsable --open-mode=append -o %s.out -N2 %s --wrap 'srun rankshim --requeue --grace=0.1 bash train'); up %[1]s.out 2; `
	for _, tc := range []struct{ name, flags, script, want string }{
		{"failing", "--export=ALL,STATUS=99", "scancel -s USR1 $job; requeued $job", `(?s)is requeued\n.*resumed 42\nresumed 42\nRestarts=1\n$`},
		{"succeeding", "--export=ALL,STATUS=0", "scancel -s USR1 $job; requeued $job", `(?s)is requeued\n.*resumed 42\nresumed 42\nRestarts=1\n$`},
		{"itself", `--export=ALL,SELF='eval trap "" TERM; scontrol requeue $SLURM_JOB_ID'`, "scancel -s USR1 $job; requeued $job",
			`(?s)has been requeued already\n.*resumed 42\nresumed 42\nRestarts=1\n$`},
		{"cancelled", `--export=ALL,SELF='eval trap "" TERM; scancel $SLURM_JOB_ID'`, "scancel -s USR1 $job", `(?s)is not requeued.*Restarts=0\n$`},
		{"late", `--export=ALL,SELF='eval scontrol update job=$SLURM_JOB_ID EndTime=now+1; sleep 100'`, "scancel -s USR1 $job; requeued $job",
			`(?s)DUE TO TIME LIMIT.*is requeued\n.*resumed.*Restarts=1\n$`},
		{"unwarned", "", "touch $job.done", `^up\nup\nRestarts=0\n$`},
		{"forbidden", "--no-requeue", "touch $job.done", `^rankshim: warning: --requeue will not be able to .*#SBATCH --requeue\nup\nup\nRestarts=0\n$`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			wantMatch(t, must(t, c, login, requeued+fmt.Sprintf(submit, tc.name, tc.flags)+tc.script+
				"; ended $job; cat "+tc.name+".out; scontrol show job $job | grep -o Restarts=."), tc.want)
		})
	}
	// The last element has the array's own id, which must not requeue them all.
	t.Run("an array's element", func(t *testing.T) {
		t.Parallel()
		wantMatch(t, must(t, c, login, requeued+`job=$(sbatch --parsable --array=1-2 --open-mode=append -o 'array%a.out' -N2 --wrap 'srun rankshim --requeue bash train')
			up 'array1.out array2.out' 4; scancel -s USR1 ${job}_2; requeued ${job}_2; ended ${job}_2
			cat array2.out | grep -c resumed; scontrol show job ${job}_1 | grep -oE 'JobState=\w+|Restarts=.'; scancel $job`), "^2\nJobState=RUNNING\nRestarts=0\n$")
	})
	wantOnce(t, c.Run(t, login, "srun -N2 rankshim --requeue true"), 0, "only batch jobs can be")
}

// One training run goes through every kind of fault, and learns exactly what an undisturbed one does.
func TestALongRun(t *testing.T) {
	trainer := pythonCommand(t, clustertest.Torch, "scripts/examples/ddp.py") + " --steps=1500 --checkpoint="
	c := clustertest.New(t, options{Nodes: 5})
	weights := regexp.MustCompile(`weights=\w+`)
	want := weights.FindString(must(t, c, login, "srun -N2 rankshim "+trainer+"calm.pt"))

	// The batch script runs on the last node, so that rank 0's can be lost.
	job := c.Background(t, login, requeued+`scontrol update node=node5 AvailableFeatures=head ActiveFeatures=head
		job=$(sbatch --parsable --open-mode=append -o out -N5 -C 'head*1' --batch=head --wrap \
			'exec rankshim --spare-nodes=3 --max-restarts=5 --hang-timeout=5 --node-timeout=4 --grace=1 --requeue --log-dir=logs `+trainer+`model.pt')
		touch out; tail -f out & until [ -e warned ]; do sleep 0.1; done; requeued $job; ended $job; sleep 1; kill $!`)
	// training waits for an attempt's first checkpoint, and holds rank 1 still so that the run cannot end before the fault.
	training := func(attempt int, node string) (pid int) {
		t.Helper()
		must(t, c, login, fmt.Sprintf(`until grep -qs '"event":"attempt","runner":0,"restart":%d' logs/.latest/events.jsonl; do sleep 0.05; done
			touch since; until [ model.pt -nt since ]; do sleep 0.01; done`, attempt))
		for _, p := range c.Processes(node) {
			if strings.Contains(strings.Fields(p.Command + " .")[0], "python") {
				pid = p.PID
			}
		}
		must(t, c, login, fmt.Sprint("kill -STOP ", pid))
		return pid
	}
	must(t, c, login, fmt.Sprintf("kill -SEGV %d; kill -CONT %[1]d", training(0, "node2")))
	training(1, "node2") // and stays stopped
	training(2, "node2")
	killNode(t, c, "node1")
	training(3, "node2")
	heal := cutNode(t, c, "node3")
	held := training(4, "node2")
	heal()
	must(t, c, "node1", "slurmd -N node1") // a requeued job needs all its nodes
	must(t, c, login, fmt.Sprint("scancel --me --signal=USR1; touch warned; sleep 0.5; kill -CONT ", held))

	r := job.Wait(t)
	if got := weights.FindAllString(r.Stdout, -1); want == "" || !slices.Equal(got, []string{want, want}) {
		t.Errorf("want %s on both ranks, got %s", want, r)
	}
	wantMatch(t, r.Stdout, `(?s)rank 1 on node2 was killed by SIGSEGV.*hung for \ds: rank 1 on node2 is stopped.*rank 0 on node1 vanished.*`+
		`on node3 vanished: no word.*job \d+ is requeued.*resuming at step.*world_size=2 `)
	wantMatch(t, must(t, c, login, `grep -oh '"event":"[a-z]*' logs/*/events.jsonl | cut -d'"' -f4 | xargs`), "^launch attempt failure attempt hang failure "+
		"attempt failure replace attempt failure replace attempt signal failure requeue launch attempt success\n$")
}

func TestATaskThatFailsToStartIsReplaced(t *testing.T) {
	t.Parallel()
	for _, version := range []clustertest.Component{clustertest.Slurm, clustertest.Slurm2411} {
		t.Run(string(version), func(t *testing.T) {
			c := newCluster(t, options{Nodes: 3, Slurm: version})
			r := c.Run(t, login, `printf '#!/bin/sh\n[ $SLURMD_NODENAME != node2 ]' >prolog; chmod +x prolog
				salloc -Q -N3 rankshim --spare-nodes=1 --srun-args=--task-prolog=$PWD/prolog `+sum(t))
			wantLines(t, r, sumLines("node1", "node1", "node3"))
			wantMatch(t, r.Stderr, `on node2 could not start: its task ended before the rendezvous.*\n  replacing: node2 by node3\n`)
		})
	}
}

func TestAWarnedJobThatLosesItsFirstNodeIsRequeued(t *testing.T) {
	c := newCluster(t, options{Nodes: 3})
	must(t, c, login, requeued+`scontrol update node=node3 AvailableFeatures=head ActiveFeatures=head
		echo 'trap "echo warned; until [ -e saved ]; do sleep 0.1; done; exit" USR1; echo up; while :; do sleep 0.1 & wait; done' >train
		sbatch -o out -N3 --no-kill -C 'head*1' --batch=head --wrap 'srun -N2 -w node[1-2] rankshim --requeue bash train'
		up out 2; scancel --me -s USR1; until [[ $(grep -c warned out) = 2 ]]; do sleep 0.1; done`)
	killNode(t, c, "node1")
	wantMatch(t, must(t, c, login, `touch saved; until grep -q requeued out; do sleep 0.1; done; cat out; scontrol show job | grep -o Restarts=.`),
		`(?s)rank 0 on node1 vanished.*job 1 is requeued\n.*Restarts=1\n$`)
}
