package test

// What each fault costs, for scripts/bench.

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// Two ranks train and one node is spare. A hang or a silent node is noticed after 10 s: by
// rankshim's flags, or by the trainer's collective timeout and torchrun's heartbeats.
func BenchmarkRecovery(b *testing.B) {
	clustertest.Need(b, clustertest.Torch)
	python, trainer := clustertest.Tool(clustertest.Torch, "bin/python"), clustertest.Path(b, "test/testdata/bench/recover.py")
	const rankshim = "exec salloc -Q -N3 rankshim --spare-nodes=1 --node-timeout=10 --hang-timeout=10 "
	rivals := []struct{ name, script string }{
		{"own", rankshim + `bash -c '[ $RANK = 1 ] && echo training $EPOCHREALTIME $HOSTNAME; exec <>idle
			until [ $TORCHELASTIC_RESTART_COUNT = 0 ] && [ -e crash -o -e hang ]; do echo step; read -t 0.01; done
			[ -e crash -a $RANK = 1 ] || sleep 1000; exit 1'`},
		{"rankshim", rankshim + python + " " + trainer + " 1800"},
		// The store is on node1, which is never lost, and the spare comes last.
		{"torchrun", `exec salloc -Q -N3 --no-kill srun --no-kill -K0 env TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 bash -c '
			until [ $SLURM_NODEID != 2 -o -e spare ]; do sleep 0.1; done; exec ` + python + ` -m torch.distributed.run --nnodes=2 --max-restarts=5 \
			--rdzv-backend=c10d --rdzv-endpoint=node1 --rdzv-conf=last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt=$SILENCE ` + trainer + ` 10'`},
	}
	for _, fault := range []string{"crash", "hang", "killed", "cut", "gpu"} {
		for _, rival := range rivals {
			if fault == "gpu" && rival.name == "torchrun" { // it would restart on the same GPU
				continue
			}
			b.Run(fault+"/"+rival.name, func(b *testing.B) {
				b.ReportMetric(recovery(b, rival.script, fault), "s")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// recovery returns the seconds from a fault at rank 1 until it trains again.
func recovery(b *testing.B, script, fault string) float64 {
	c := clustertest.New(b, options{Nodes: 3})
	setup := "mkfifo idle; export SILENCE=3; " // torchrun's best, where a node is known to be gone
	switch fault {
	case "cut":
		setup += "SILENCE=10; "
	case "gpu":
		setup += gpusOnEachNode(b)
	}
	job := c.Background(b, login, setup+script)
	training := func(count int) (at float64) {
		var found [][]string
		clustertest.Await(b, fmt.Sprint("training number ", count), func() bool {
			r := job.Output()
			if r.Status >= 0 {
				b.Fatal(r)
			}
			found = regexp.MustCompile(`training (\S+) node`).FindAllStringSubmatch(r.Stdout, -1)
			return len(found) >= count
		})
		at, _ = strconv.ParseFloat(found[count-1][1], 64)
		return at
	}
	training(1)
	// torchrun does best with no spare unless a node is lost: three live agents
	// can take each other's places for minutes.
	if fault == "killed" || fault == "cut" {
		must(b, c, login, "touch spare")
	}
	time.Sleep(4 * time.Second) // for the spare to start
	at := float64(time.Now().UnixMicro()) / 1e6
	switch fault {
	case "killed":
		killNode(b, c, "node2")
	case "cut":
		cutNode(b, c, "node2")
	case "gpu":
		must(b, c, login, "echo 0 >node2/FAKE_NVML_LOST; touch crash")
	default:
		must(b, c, login, "touch "+fault)
	}
	took := training(2) - at
	if r := job.Output(); fault == "gpu" && !strings.Contains(r.Stderr, "replacing: node2 by node3") {
		b.Fatal(r)
	}
	return took
}

// A real supervisor for each task, all on one host. Rank 1 crashes, and the time runs until
// the last worker has started again. The coordinator's share is its CPU time meanwhile.
func BenchmarkRestartAtScale(b *testing.B) {
	for _, tasks := range []int{50, 150, 500} {
		b.Run(strconv.Itoa(tasks), func(b *testing.B) {
			c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
			s := measure(b, c, "node1", fmt.Sprintf(`export WORLD_SIZE=%d MASTER_ADDR=127.0.0.1; mkfifo crash end
				cpu() { cat /proc/$coordinator/task/*/schedstat | awk '{ sum += $1 } END { printf "%%d", sum / 1000 }'; }
				started() { until [[ $(wc -l <started.$1) == "$WORLD_SIZE" ]]; do sleep 0.05; done; }
				for round in 1 2 3; do
					: >started.0 >started.1; exec 7<>end
					for ((rank = WORLD_SIZE - 1; rank >= 0; rank--)); do
						RANK=$rank rankshim --max-restarts=1 bash -c 'echo ${EPOCHREALTIME/./} >>started.$TORCHELASTIC_RESTART_COUNT
							[[ $RANK$TORCHELASTIC_RESTART_COUNT != 10 ]] || { read <crash; exit 1; }; read <end; :' 2>/dev/null 7>&- &
					done
					coordinator=$!; started 0; sleep 1
					before=$(cpu); crashed=${EPOCHREALTIME/./}; echo >crash; started 1
					echo restart $(($(sort -n started.1 | tail -n 1) - crashed)) $(($(cpu) - before))
					sleep 1; exec 7>&-; wait
				done`, tasks))
			b.ReportMetric(s.median("restart")/1e6, "s")
			b.ReportMetric(s.median("restart")/1e3/float64(tasks), "ms/task")
			b.ReportMetric(s.quantile("restart", 1, 0.5)/1e3/float64(tasks), "coordinator-ms/task")
		})
	}
}
