package loop

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

// manage prints each step's nodes, the status and the last verdict.
const manage = `manage() { rankshim --log-dir=logs "$@"; echo "status $? after" $(cat steps); verdict; }
gpus() { for n in 1 2 3 4; do echo export CUDA_VISIBLE_DEVICES=0,1 >prolog.n$n; done; echo export CUDA_VISIBLE_DEVICES=$2 >prolog.$1; }
dies='[ $TORCHELASTIC_RESTART_COUNT = 0 ] || exec echo world $WORLD_SIZE; [ $RANKSHIM_NODE_NAME != n2 ] || kill -KILL $PPID; sleep 1000'
`

func TestANodeThatFailsToStartIsReplaced(t *testing.T) {
	const job, replaced = "; allocate 3; manage --spare-nodes=1 --nproc-per-node=gpu true", `\n  replacing: n2 by n3\n.*status 0 after n\[1-2\] n\[1,3\]\nverdict status: 0 restart: false\n$`
	const all = manage + "gpus n2 0,1; "
	cases{
		"its prolog fails":     {all + "echo exit 1 >prolog.n2" + job, `on n2 could not start: its task ended before the rendezvous[^\n]*` + replaced},
		"it is down":           {all + "touch down.n2" + job, `on n2 could not start: Slurm does not reach it` + replaced},
		"it lacks the command": {all + "echo 'rankshim=$1; shift; set -- env PATH=/absent $rankshim \"$@\"' >>prolog.n2" + job, `on n2 could not start: command "true" not found[^\n]*` + replaced},
		"it has no GPU":        {manage + "gpus n2" + job, `on n2 could not start: --nproc-per-node=gpu finds no GPU[^\n]*` + replaced},
		"it has too few":       {manage + "gpus n2 0; allocate 3; manage --spare-nodes=1 --nproc-per-node=2 true", `on n2 could not start: its 2 rank.s. would share 1 GPU[^\n]*` + replaced},
		"it dies waiting": {all + `echo '[ $SLURM_STEP_ID = 1 ] || { sleep 2; kill -KILL $(<pid.n2); }' >>prolog.n1` + job,
			`on n2 could not start: (died while waiting|its task ended)[^\n]*` + replaced},
		"a lone node": {manage + `allocate 2; manage --spare-nodes=1 --before='sh -c "[ $RANKSHIM_NODE_NAME = n2 ]"' true`,
			`^rankshim: --before on n1 exited with status 1\n  replacing: n1 by n2\nstatus 0 after n1 n2\n`},
	}.check(t)
}

func TestWhatFailsEverywhereIsNoNodesFault(t *testing.T) {
	const blameless = `\n  not restarted: no node has done better, so none is to blame\n`
	cases{
		"--before":    {manage + "allocate 5; manage --spare-nodes=2 --before=false true", `^rankshim: --before exited with status 1` + blameless + `status 125 after n\[1-3\]\nverdict status: 125 restart: false\n$`},
		"the command": {manage + "allocate 4; manage --spare-nodes=2 absent", `^rankshim: the job could not start: [^\n]*"absent" not found[^\n]*` + blameless + `status 127 after n\[1-2\]\n`},
		"the prolog":  {manage + "allocate 3; echo exit 1 | tee prolog.n1 >prolog.n2; manage --spare-nodes=1 true", `srun ended with [^\n]*` + blameless + `status 125 after n\[1-2\]\n`},
		"a lone node and its spare": {manage + "allocate 3; manage --spare-nodes=2 --before=false true",
			`^rankshim: --before exited with status 1` + blameless + `status 125 after n1 n2\nverdict status: 125 restart: false\n$`},
	}.check(t)
}

func TestANewStepIsCheckedLikeTheFirst(t *testing.T) {
	const job = `; allocate 4; manage --spare-nodes=2 $flags sh -c "$dies"`
	const passedOver = `[^\n]*\n  replacing: n3 by n4\n.*(world 4\n){4}status 0 after n\[1-2\] n\[1,3\] n\[1,4\]\n`
	const badInterface = "gpus n3 0,1; echo export NCCL_SOCKET_IFNAME=absent >>prolog.n3; "
	cases{
		"ranks would share a GPU": {manage + "gpus n3 0; flags=--nproc-per-node=2" + job, `on n3 could not start: its 2 rank.s. would share 1 GPU` + passedOver},
		"the world would shrink":  {manage + "gpus n3 0; flags=--nproc-per-node=gpu" + job, `on n3 could not start: its 1 rank` + passedOver},
		"--strict":                {manage + badInterface + "flags='--nproc-per-node=2 --strict'" + job, `on n3 could not start: stopped by --strict: NCCL` + passedOver},
		"a new warning":           {manage + badInterface + "flags=--nproc-per-node=2" + job, `warning: NCCL_SOCKET_IFNAME=absent .* on n3.*status 0 after n\[1-2\] n\[1,3\]\n`},
	}.check(t)
}

func TestAJobThatEndsBetweenStepsHasAVerdict(t *testing.T) {
	const held = `allocate 3; echo 'echo >held; exec sleep 1000' >prolog.n3; { await held; kill -$signal $(<manager); } &
		sh -c 'echo $$ >manager; exec "$@"' - rankshim --spare-nodes=1 --requeue --log-dir=logs sh -c "$dies"; echo status $?; verdict; grep requeue asked`
	cases{
		"a dead spare": {manage + `allocate 3; touch down.n3; manage --spare-nodes=1 sh -c "$dies"`, `no spare node is left.*verdict status: 125 restart: false bad_nodes: n\[2-3\]\n$`},
		"TERM":         {manage + "signal=TERM; " + held, `got SIGTERM before.*status 143\nverdict status: 143 restart: false bad_nodes: n2\n$`},
		"a warning":    {manage + "signal=USR1; " + held, `status 138\nverdict status: 138 restart: false bad_nodes: n2\nscontrol requeue 7\n$`},
		"long flags":   {manage + "allocate 3; manage --spare-nodes=1 --end-with=0-4095 true", `names rank 4095.*verdict status: 125 restart: false\n$`},
	}.check(t)
}

// Whatever is killed as a step starts, or between two, the job ends with one last verdict and leaves nothing.
func TestRandomKillsAroundSteps(t *testing.T) {
	t.Parallel()
	random := tier.Random()
	for range tier.Pick(10, 30) {
		step, signal := 1+random.IntN(2), []string{"KILL", "KILL", "TERM", "USR1"}[random.IntN(4)]
		victim := []string{"pid.n1", "pid.n3", "manager"}[random.IntN(3)]
		if victim == "manager" && signal == "KILL" { // which ends the allocation
			signal = "TERM"
		}
		// The second step's pause begins when n2's task dies, and so may end before that step does.
		trigger := []string{"await pid.n1 pid.n3", "await died"}[step-1]
		script := fmt.Sprintf(`allocate 6; { %s; sleep 0.%03d; kill -%s $(<%s); } 2>&- &
			sh -c 'echo $$ >manager; exec "$@"' - rankshim --spare-nodes=3 --log-dir=logs sh -c '[ $RANKSHIM_NODE_NAME != n2 ] || { echo >died; kill -KILL $PPID; }; sleep 0.3'
			echo status $?; touch died; echo >>died; wait; verdict`, trigger, random.IntN(1<<random.IntN(9)), signal, victim)
		got := run(t, script)
		if m := regexp.MustCompile(`status (\d+)\nverdict status: (\d+) restart: false`).FindStringSubmatch(got); m == nil || m[1] != m[2] || signal == "KILL" && m[1] != "0" {
			t.Errorf("%s\n%s", script, got)
		}
	}
}
