package loop

import (
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// imitate gives each node two GPUs, which the files in its folder steer. In the first
// attempt, the trainer fails on n2 once each node has run $1 there.
func imitate(t *testing.T) string {
	return manage + `for n in n1 n2 n3; do mkdir $n; echo 0 | tee $n/used.0 >$n/used.1
	echo "export CUDA_VISIBLE_DEVICES=0,1 FAKE_NVML_GPUS=2 FAKE_NVML_DIR=$n LD_LIBRARY_PATH=` + clustertest.NVMLDouble(t) + `" >prolog.$n; done
cat >train <<'END'
[ $TORCHELASTIC_RESTART_COUNT = 0 ] || exec echo again on $RANKSHIM_NODE_NAME with $(cat $FAKE_NVML_DIR/used.0) MiB
eval "$1"; echo >ran.$RANK
[ $RANKSHIM_NODE_NAME = n2 ] || exec sleep 1000
until [ -s ran.0 ]; do sleep 0.01; done; exit 1
END
allocate 3
`
}

func TestABrokenGPU(t *testing.T) {
	spare, plain := imitate(t)+"manage --spare-nodes=1 bash train ", imitate(t)+"on 1-2 --max-restarts=1 --log-dir=logs bash train "
	const replaced = `[^\n]*\n  replacing: n2 by n3\n.*again on n3.*status 0 after n1 n2 n1 n3\n`
	const stays = `again on n2.*status 0 after n1 n2\n`
	const ecc = `echo "RuntimeError: CUDA error: uncorrectable ECC error encountered" >&2`
	cases{
		"lost":             {spare + `'echo 1 >n2/FAKE_NVML_LOST'; rankshim --status logs`, `on n2: GPU 1 is lost` + replaced + `.*on n2, GPU 1 is lost[^\n]*; replaced n2 by n3\n`},
		"needs a reset":    {spare + `'echo 1 >n2/action.0'`, `on n2: GPU 0 needs a reset` + replaced},
		"on a peer":        {spare + `'echo 0 >n1/FAKE_NVML_LOST'`, `on n1: GPU 0 is lost[^\n]*\n  replacing: n1 by n3\n`},
		"a hung driver":    {spare + `'printf hang >n2/FAKE_NVML_INIT'`, `on n2: [^\n]*answered at the start` + replaced},
		"after a hang":     {imitate(t) + `manage --spare-nodes=1 --hang-timeout=5 bash train 'echo 1 >n2/FAKE_NVML_LOST; exec sleep 1000'`, `has hung.*on n2: GPU 1 is lost` + replaced},
		"not the job's":    {imitate(t) + `echo export CUDA_VISIBLE_DEVICES=0 | tee -a prolog.n? >/dev/null; manage --spare-nodes=1 bash train 'echo 1 >n2/action.1'`, stays},
		"on every node":    {spare + `'echo 1 >$FAKE_NVML_DIR/action.0'`, `on every node, so none is to blame: GPU 0 needs a reset.*` + stays},
		"an ECC error":     {spare + `'[ $RANK = 0 ] || ` + ecc + `'`, `on n2: GPU [^\n]*uncorrectable ECC` + replaced},
		"a CUDA error":     {spare + `'echo "RuntimeError: CUDA error: an illegal memory access was encountered" >&2'`, stays},
		"ECC, no spare":    {plain + `'[ $RANK = 0 ] || ` + ecc + `'; statuses`, `again on n2.*statuses 0 0\n`},
		"lost, no spare":   {plain + `'echo 1 >n2/FAKE_NVML_LOST'; statuses; verdict`, `on n2: GPU 1 is lost.*not restarted: .*--exclude=n2\nstatuses 1 1\nverdict status: 1 restart: false bad_nodes: n2\n$`},
		"no longer listed": {plain + `'echo 1 >n2/FAKE_NVML_GPUS'; statuses`, `on n2: GPU 1 is lost: NVML listed it at the start.*--exclude=n2\nstatuses 1 1\n$`},
		"at the first start": {imitate(t) + `echo 1 >n2/action.0; manage --spare-nodes=1 printenv TORCHELASTIC_RESTART_COUNT`,
			`^rankshim: rankshim on n2 found that GPU 0 needs a reset.*replacing: n2 by n3\n0\n0\nstatus 0 after`},
		"at the first start, on every node": {imitate(t) + `echo 1 | tee n1/action.0 >n2/action.0; on 1-2 --max-restarts=1 true; statuses`,
			`^rankshim: warning: on every node, so none is to blame: GPU 0 needs a reset[^\n]*\nstatuses 0 0\n$`},
		"memory that is freed late": {imitate(t) + `{ await ran.1; sleep 3; echo 0 >n2/used.0; } & manage --spare-nodes=1 bash train '[ $RANK = 0 ] || echo 9000 >n2/used.0'`, `again on n2 with 0 MiB`},
	}.check(t)
}

func TestALostGPUThatIsNotTheJobs(t *testing.T) {
	lost := imitate(t) + "echo export FAKE_NVML_GPUS=3 | tee -a prolog.n? >/dev/null; echo 2 >n2/FAKE_NVML_LOST\n"
	const found = `on n2: GPU 2 is lost [^\n]*the job does not use it`
	cases{
		"a success":   {lost + `on 1-2 --max-restarts=1 true; statuses`, `^statuses 0 0\n$`},
		"a spare":     {lost + `manage --spare-nodes=1 bash train :`, found + `[^\n]*\n  replacing: n2 by n3\n.*status 0 after n1 n2 n1 n3\n`},
		"a plain bug": {lost + `on 1-2 --max-restarts=1 bash train :; statuses`, `again on n2.*statuses 0 0\n$`},
		"NCCL fails": {lost + `on 1-2 --max-restarts=1 bash train 'echo NCCL error: unhandled system error >&2'; statuses`,
			found + `.*not restarted: .*--exclude=n2\nstatuses 1 1\n$`},
	}.check(t)
}

func TestHealthCheck(t *testing.T) {
	const check = manage + `allocate 3; echo 'echo $RANKSHIM_NODE_NAME >>checked; ! grep -qs $RANKSHIM_NODE_NAME sick || { echo too hot; exit 3; }' >check
set -- --before='sh -c "echo >>before"' --health-check='sh check'; train='[ $TORCHELASTIC_RESTART_COUNT = 1 ] || { echo $sick >sick; exit 1; }'
`
	cases{
		"before every attempt": {check + `on 1-2 "$@" --max-restarts=1 sh -c "$train"; statuses; sort checked | xargs; wc -l <before`, `statuses 0 0\nn1 n1 n2 n2\n2\n$`},
		"with a spare":         {check + `sick=n2 manage "$@" --spare-nodes=1 sh -c "$train"`, `--health-check on n2 exited with status 3\n.*too hot\n  replacing: n2 by n3\nstatus 0 after`},
		"with none":            {check + `sick=n2 on 1-2 "$@" --max-restarts=3 sh -c "$train"; statuses`, `--health-check on n2 exited with status 3\n.*--exclude=n2\nstatuses 125 125\n$`},
		"on every node":        {check + `sick="n1 n2 n3" manage "$@" --spare-nodes=1 sh -c "$train"`, `none is to blame\nstatus 125 after n\[1-2\]\nverdict status: 125 restart: false\n$`},
		"unsupervised":         {check + `echo n1 >sick; on 1-2 "$@" echo trained; statuses`, `^rankshim: --health-check on n1 exited with status 3\n  the end of its output:\n    too hot\n  bad nodes[^\n]*=n1\nstatuses 125 125\n$`},
		"killed by the job's signal": {`on 1-2 --health-check='sh -c "[ $NODE_RANK = 0 ] || { sleep 0.5; kill -TERM $PPID $$; }"' true; statuses`,
			`^rankshim: the job got SIGTERM before its workers had started\nstatuses 143 143\n$`},
		"a deadline each time": {`on 1-2 --timeout=3 --health-check='sleep 1.2' --max-restarts=2 sh -c '[ $TORCHELASTIC_RESTART_COUNT = 2 ]'; statuses`, `statuses 0 0\n$`},
	}.check(t)
}
