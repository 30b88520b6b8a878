// Parameter-server roles, played by testdata/standin where the real framework
// cannot run: on GPUs, and for Hetu. It fails on any variable that the
// real one would refuse, and its sums show who reached whom.

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// roleRun runs a script on node1, with standin on its PATH and $FILES naming the
// launch files. Servers that never leave are stopped at once.
func roleRun(t *testing.T, c *cluster, script string) result {
	t.Helper()
	return c.Run(t, "node1", fmt.Sprintf("export PATH=$(dirname %s):$PATH FILES=%s RANKSHIM_GRACE=0; cd $(mktemp -dp .)\n%s",
		clustertest.BuildGo(t, "./test/testdata/standin"), clustertest.Path(t, "test/testdata/launch"), script))
}

// roleWant checks for success, these lines in any order, and this one warning or none.
func roleWant(t *testing.T, r result, warning string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), lines(r.Stdout)); diff != "" || r.Status != 0 {
		t.Errorf("-want +got:\n%s\n%s", diff, r)
	}
	if warning != "" {
		wantOnce(t, r, 0, warning)
	} else if said := messages(r); len(said) > 0 {
		t.Errorf("want silence, got %q", said)
	}
}

// roleEach ends each of the reports with the same text.
func roleEach(ending string, reports ...string) []string {
	return lines(strings.Join(reports, ending+"\n") + ending)
}

func TestRolesExchangeData(t *testing.T) {
	c := newCluster(t, options{})
	const cards, dmlc, paddle = "CUDA_VISIBLE_DEVICES=4,5,6,7 ", " rankshim --framework=dmlc ", " rankshim --framework=paddle "
	const recCluster = " train.trainer.strategy=async PADDLEREC_CLUSTER_TYPE=K8S"
	for _, test := range []struct {
		name, script, warning string
		want                  []string
	}{
		{name: "dmlc on one host", script: "PORT=80" + dmlc + "--servers=1 --nproc-per-node=2 --grace=1 standin dmlc",
			want: []string{"node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3"}},
		{name: "dmlc with no server", script: "srun -N2" + dmlc + "standin dmlc",
			want: []string{"node1 scheduler", "node1 worker sum=0", "node2 worker sum=0"}},

		{name: "collective on one host", script: cards + "http_proxy=x" + paddle + "--nproc-per-node=2 standin paddle",
			want: []string{"node1 rank 0 sum=3 cards=4", "node1 rank 1 sum=3 cards=5"}},
		{name: "GPU server on one host", script: cards + paddle + "--servers=1 standin paddle",
			want: []string{"node1 server 0 sum=1", "node1 trainer 0 sum=1 cards=4,5,6,7"}},
		{name: "GPU server on two hosts", script: "srun -N2 --gpus-per-node=2" + paddle + "--servers=1 standin paddle",
			want: []string{"node1 server 0 sum=3", "node1 trainer 0 sum=3 cards=0,1", "node2 trainer 1 sum=3 cards=0,1"}},
		{name: "fixed ports on two hosts", script: "FLAGS_START_PORT=12004 srun -N2" + paddle + "--servers=1 standin paddle",
			want: []string{"node1 server 0 sum=3 PADDLE_PORT=12004", "node1 trainer 0 sum=3 PADDLE_PORT=12005", "node2 trainer 1 sum=3 PADDLE_PORT=12006"}},
		{name: "fixed ports on one host", script: paddle + "--env FLAGS_START_PORT=12104 --servers=1 standin paddle",
			want: []string{"node1 server 0 sum=1 PADDLE_PORT=12104", "node1 trainer 0 sum=1 PADDLE_PORT=12105"}},

		{name: "Hetu on one host", script: "rankshim --launch-file $FILES/hetu_one_host.yml standin dmlc",
			want: roleEach(" DMLC_PS_VAN_TYPE=p3", "node1 scheduler", "node1 server sum=3", "node1 server sum=3", "node1 worker sum=6", "node1 worker sum=6")},
		{name: "Hetu on two hosts", script: "srun -N2 rankshim --launch-file $FILES/hetu_two_hosts.yml standin dmlc",
			warning: `DMLC_PS_ROOT_URI=127.0.0.1 cannot serve several nodes; using ` + c.Addr("node1"),
			want: slices.Concat([]string{"node1 scheduler", "node1 server sum=10", "node2 server sum=10"},
				slices.Repeat([]string{"node1 worker sum=20", "node2 worker sum=20"}, 2))},

		{name: "PaddleRec's local engines in turn", script: cards + "rankshim --launch-file $FILES/paddlerec_local.yaml standin paddlerec",
			warning: `epochs.* inference repeats`,
			want: []string{
				"node1 rank 0 sum=3 (collective: train local_cluster COLLECTIVE) train.trainer.strategy=async PADDLEREC_GPU_NUMS=2 cards=7",
				"node1 rank 1 sum=3 (collective: train local_cluster COLLECTIVE) train.trainer.strategy=async PADDLEREC_GPU_NUMS=2 cards=5",
				"node1 alone (fit: train single ps) cards=6", "node1 alone (score: infer single ps)"}},
		{name: "PaddleRec's cluster engine in turn", script: "srun -N2 env " + cards + "rankshim --launch-file $FILES/paddlerec_cluster.yaml standin paddlerec",
			want: slices.Concat(
				roleEach(" (online: train cluster PS)"+recCluster, "node1 server 0 sum=3", "node2 server 1 sum=3"),
				roleEach(" (online: train cluster PS)"+recCluster+" cards=6", "node1 trainer 0 sum=6", "node2 trainer 1 sum=6"),
				roleEach(" (collective: train cluster COLLECTIVE)"+recCluster+" cards=5", "node1 rank 0 sum=3", "node2 rank 1 sum=3"))},
	} {
		t.Run(test.name, func(t *testing.T) { roleWant(t, roleRun(t, c, test.script), test.warning, test.want...) })
	}
	t.Run("PaddleRec on a platform that lists the nodes and counts the GPUs", func(t *testing.T) {
		r := roleRun(t, c, `echo '{workspace: ., mode: r, phase: [{name: p}],
			runner: [{name: r, class: cluster_train, device: gpu, fleet_mode: collective}]}' | tr -d '\t' >job.yaml
			export PADDLE_TRAINERS=node1,node2 PADDLE_TRAINER_ID=0 TRAINER_GPU_CARD_COUNT=2
			srun -N2 env `+cards+`rankshim --launch-file job.yaml standin paddlerec`)
		const ending = " sum=10 (r: train cluster COLLECTIVE)" + recCluster
		roleWant(t, r, "", slices.Concat(
			roleEach(ending+" cards=4", "node1 rank 0", "node2 rank 2"), roleEach(ending+" cards=5", "node1 rank 1", "node2 rank 3"))...)
	})
	t.Run("a GPU stage on a node with none", func(t *testing.T) {
		r := roleRun(t, c, `srun -N2 bash -c '[[ $SLURM_NODEID = 0 ]] && export CUDA_VISIBLE_DEVICES=0; exec "$@"' -`+
			paddle+"--strict --servers=1 --heter-workers=1,2 --heter-devices=gpu,gpu echo started")
		wantRefusal(t, r, 125, `--strict: --heter-devices puts stage 3 on GPUs, but none is visible on node2; [^;]*$`)
	})
	wantNothingLeft(t, c, "node1", "node2")
}

func TestRolesFromSeparateLaunches(t *testing.T) {
	c := newCluster(t, options{})
	// launch PREFIX SECTION starts a Hetu file with that launch section, or none.
	const script = `launch() {
		local file=$(mktemp -p .)
		echo "{shared: {DMLC_PS_ROOT_URI: %s, DMLC_PS_ROOT_PORT: 13200, DMLC_NUM_WORKER: 2, DMLC_NUM_SERVER: 1}, $2}" >$file
		$1 rankshim --launch-file $file standin dmlc || echo "status $?"
	}
	%s; wait`
	for _, test := range []struct {
		name, root, launches string
		want                 []string
	}{
		{"servers and scheduler, then workers, on one host", "127.0.0.1",
			`launch '' 'launch: {worker: 0, server: 1, scheduler: true}' & launch 'srun -w node1 -N1 -n2' ''`,
			[]string{"node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3"}},
		{"each role by itself, on two hosts", c.Addr("node1"),
			`launch '' 'launch: {scheduler: true}' & launch '` + c.RemoteShell() + ` node2 env -C '$PWD' PATH='$PATH 'launch: {server: 1}' & launch 'srun -N2' ''`,
			[]string{"node1 scheduler", "node2 server sum=3", "node1 worker sum=3", "node2 worker sum=3"}},
		{"a task with nothing to start", c.Addr("node1"),
			`launch 'srun -N2' 'launch: {scheduler: true}' & launch '' 'launch: {server: 1, worker: 2}'`,
			[]string{"node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			roleWant(t, roleRun(t, c, fmt.Sprintf(script, test.root, test.launches)), "", test.want...)
		})
	}
}

func TestRolesRefused(t *testing.T) {
	c := newCluster(t, options{})
	holder := c.Background(t, "node2", "exec rankshim --master-port=12006 sh -c 'echo holding; exec sleep 600'")
	holder.AwaitOutput(t, "holding")
	for _, test := range []struct{ name, launch, want string }{
		{"a taken port", "FLAGS_START_PORT=12004 srun -N2 rankshim --framework=paddle --servers=1",
			`rank 1 on node2 could not start: no port for rank 1: port 12006 is taken`},
		{"counts that cannot add up", "srun -N2 rankshim --launch-file $FILES/hetu_one_host.yml",
			`DMLC_NUM_WORKER is 2, but the 2 tasks start 4 in all`},
		{"another launch's scheduler on loopback", "sed /launch/,\\$d $FILES/hetu_one_host.yml >w.yml; srun -N2 rankshim --launch-file w.yml",
			`DMLC_PS_ROOT_URI=127.0.0.1 cannot serve several nodes`},
		{"a local engine on two hosts", "srun -N2 env CUDA_VISIBLE_DEVICES=5,6,7 rankshim --launch-file $FILES/paddlerec_local.yaml",
			`runner "collective" .* runs on one host`},
	} {
		t.Run(test.name, func(t *testing.T) {
			wantRefusal(t, roleRun(t, c, test.launch+" echo started"), 125, test.want)
		})
	}
}

func TestRolesTakeNothingFromWorkers(t *testing.T) {
	c := newCluster(t, options{})
	// The launcher's descriptor may be closed without its variable, or the reverse.
	const job = `cat >show <<-'END'
		pmi=; [[ $PMI_FD$PMIX_RANK ]] && pmi+=" variables"; [[ -S /dev/fd/${FD:-none} ]] && pmi+=" socket"
		echo "$HOSTNAME $RANKSHIM_ROLE $RANKSHIM_ROLE_INDEX rank=$RANK/$WORLD_SIZE gpus=$CUDA_VISIBLE_DEVICES pmi:$pmi"
		touch $RANKSHIM_ROLE$RANKSHIM_ROLE_INDEX
		until [[ -e server0 && -e server1 && -e scheduler0 ]]; do sleep 0.02; done
	END
	%s bash -c 'FD=$PMI_FD CUDA_VISIBLE_DEVICES=3 exec rankshim --framework=dmlc --servers=2 bash show'`
	for _, test := range []struct {
		name     string
		launcher func(*testing.T) string
		pmi      string
	}{
		{"srun", func(*testing.T) string { return "srun -N2 --mpi=pmi2" }, " variables socket"},
		{"MPICH", func(t *testing.T) string { return c.Mpirun(t, clustertest.MPICH5, "node1:1", "node2:1") }, " variables socket"},
		{"Open MPI", func(t *testing.T) string { return c.Mpirun(t, clustertest.OpenMPI4, "node1:1", "node2:1") }, " variables"},
	} {
		t.Run(test.name, func(t *testing.T) {
			roleWant(t, roleRun(t, c, fmt.Sprintf(job, test.launcher(t))), "", slices.Concat(
				roleEach(" rank=/ gpus= pmi:", "node1 scheduler 0", "node1 server 0", "node2 server 1"),
				roleEach("/2 gpus=3 pmi:"+test.pmi, "node1 worker 0 rank=0", "node2 worker 1 rank=1"))...)
		})
	}
}

func TestRolesEndOfJob(t *testing.T) {
	c := newCluster(t, options{})
	// Hosts share files and process ids, so each process can watch the others.
	run := func(t *testing.T, flags, cases string) result {
		return roleRun(t, c, `cat >play <<-'END'
			me=$RANKSHIM_ROLE$RANKSHIM_ROLE_INDEX
			up() { until [[ -s $1.pid ]]; do sleep 0.02; done; }
			gone() { up $1; while kill -0 $(<$1.pid) 2>/dev/null; do sleep 0.02; done; }
			[[ $me = server1 ]] && trap '' TERM
			echo $$ >$me.pid
			case $me in `+cases+`;; *) exec sleep 600; esac
		END
		srun -N2 rankshim --servers=2 `+flags+` bash play`)
	}

	t.Run("servers wait for the workers of every node", func(t *testing.T) {
		r := run(t, "--framework=paddle", `worker0) ;; worker1) up server0; gone worker0; sleep 0.3; kill -0 $(<server0.pid) && echo served`)
		roleWant(t, r, "", "served")
	})
	t.Run("servers may leave within the grace, even badly", func(t *testing.T) {
		r := run(t, "--framework=paddle --grace=1", `worker?) ;; server?) gone worker0; gone worker1; sleep 0.1; echo $me left; exit 3`)
		roleWant(t, r, "", "server0 left", "server1 left")
	})
	t.Run("a server that ignores TERM is killed", func(t *testing.T) {
		roleWant(t, run(t, "--framework=paddle --grace=0.1", `worker?) up server1; echo $me`), "", "worker0", "worker1")
	})
	t.Run("TensorFlow ends with its chief", func(t *testing.T) {
		roleWant(t, run(t, "--framework=tensorflow", `worker0) up worker1; echo chief`), "", "chief")
	})
	for _, test := range []struct {
		name, flags, cases string
		status             int
		want               string
	}{
		{"a server fails", "--framework=dmlc", "server1) exit 7", 7, `server 1 on node2 exited with status 7`},
		{"a server is killed", "--framework=paddle", "server0) kill -KILL $$", 137, `server 0 on node1 .*KILL`},
		{"the scheduler fails", "--framework=dmlc", "scheduler0) exit 8", 8, `scheduler 0 on node1 exited with status 8`},
		{"a stage fails", "--framework=paddle --heter-workers=2 --heter-devices=cpu", "heter1) exit 9", 9, `heter 1 on node2 exited with status 9`},
		{"a server fails after its node's workers are done", "--framework=paddle", "worker1) ;; server1) gone worker1; exit 7", 7, `server 1 on node2`},
	} {
		t.Run(test.name, func(t *testing.T) { wantOnce(t, run(t, test.flags, test.cases), test.status, test.want) })
	}
	wantNothingLeft(t, c, "node1", "node2")
}

func TestRolesLogs(t *testing.T) {
	c := newCluster(t, options{})
	r := roleRun(t, c, "srun -N2 rankshim --framework=dmlc --servers=2 --log-dir=logs standin dmlc >/dev/null && cd logs/* && grep . *.log")
	roleWant(t, r, "", "scheduler0.attempt0.log:node1 scheduler",
		"server0.attempt0.log:node1 server sum=3", "server1.attempt0.log:node2 server sum=3",
		"rank0.attempt0.log:node1 worker sum=6", "rank1.attempt0.log:node2 worker sum=6")
}
