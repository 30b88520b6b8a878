package test

// Speed and memory, for scripts/bench. Rivals take turns within one run, and each
// figure is a median. Every benchmark fixes its own number of rounds.

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// samples collects lines of "NAME NUMBER...".
type samples map[string][][]float64

func measure(b *testing.B, c *cluster, host, script string) samples {
	b.Helper()
	const timed = `timed() { local name=$1 from=$EPOCHREALTIME; shift; "$@" >&2 || exit; echo "$name $((${EPOCHREALTIME/./} - ${from/./}))"; }` + "\n"
	r := c.Run(b, host, timed+script)
	if r.Status != 0 {
		b.Fatal(r)
	}
	s := samples{}
	for line := range strings.Lines(r.Stdout) {
		fields := strings.Fields(line)
		var row []float64
		for _, field := range fields[1:] {
			n, err := strconv.ParseFloat(field, 64)
			if err != nil {
				b.Fatal(r)
			}
			row = append(row, n)
		}
		s[fields[0]] = append(s[fields[0]], row)
	}
	b.ReportMetric(0, "ns/op")
	return s
}

func (s samples) quantile(name string, column int, q float64) float64 {
	var values []float64
	for _, row := range s[name] {
		values = append(values, row[column])
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)-1))]
}

func (s samples) median(name string) float64 { return s.quantile(name, 0, 0.5) }

func BenchmarkSrun(b *testing.B) {
	clustertest.Need(b, clustertest.Torch)
	c := clustertest.New(b, options{})
	python, dir := clustertest.Tool(clustertest.Torch, "bin/python"), clustertest.Path(b, "test/testdata/bench")
	other := os.Getenv("RANKSHIM_BENCH_OTHER") // another build, such as the last release
	s := measure(b, c, login, `export -f timed; salloc -N2 --ntasks-per-node=4 bash -c `+quote(fmt.Sprintf(`
		for round in $(seq 300); do
			# In a new order each time, so that none always follows the same one.
			for wrapper in $(shuf -e srun= rankshim=%s static=%s floor=%[5]s snippet=%[3]s/snippet.sh ${1:+other=$1}); do
				timed ${wrapper%%%%=*} srun -N2 -n8 ${wrapper#*=} /bin/true
			done
			((round %% 60)) && continue
			timed submitit srun -N2 -n8 %[4]s %[3]s/with_submitit.py /bin/true
			timed torchrun srun -N2 -n2 --ntasks-per-node=1 bash -c '%[4]s -m torch.distributed.run --nnodes=2 --node-rank=$SLURM_NODEID \
				--master-addr=node1 --nproc-per-node=4 --no-python /bin/true'
		done`, clustertest.Rankshim(b), clustertest.StaticRankshim(b), dir, python, clustertest.BuildGo(b, "./test/testdata/bench/exec")))+" - "+quote(other))
	b.ReportMetric(s.median("srun")/1000, "srun-ms")
	for _, name := range []string{"rankshim", "static", "floor", "snippet", "submitit", "torchrun"} {
		b.ReportMetric(s.median(name)/s.median("srun"), name+"/srun")
	}
	if other != "" {
		b.ReportMetric(s.median("other")/s.median("srun"), "other/srun")
	}
}

// The server is a real rankshim on one node, and the other ranks a crowd on another.
func BenchmarkRendezvous(b *testing.B) {
	for _, size := range []int{1024, 4096, 16384} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			c := clustertest.New(b, options{}) // for its munged, which here serves both nodes
			// With the default range, the kernel's search for a free source port would outweigh all else.
			must(b, c, "node2", "echo 1024 65535 >/proc/sys/net/ipv4/ip_local_port_range")
			s := measure(b, c, "node1", fmt.Sprintf(`crowd=%s usage=%s size=%d addr=%s rsh=%s
				export CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
				listening() { until [[ $(ss -Hltn "sport = $1") ]]; do sleep 0.05; done; sleep 0.1; }
				for round in $(seq 7); do
					port=$((30000 + round))
					$crowd bare-host $addr $port $size & listening $port
					echo bare $($rsh node2 $crowd bare $addr $port $size); wait
					port=$((31000 + round))
					echo host $(RANK=0 WORLD_SIZE=$size MASTER_ADDR=$addr MASTER_PORT=$port rankshim $usage) & listening $port
					echo members $($rsh node2 $crowd members $addr $port $size); wait
					echo alone $(rankshim $usage)
					port=$((32000 + round))
					SLURM_JOB_UID=0 SLURM_STEP_NUM_TASKS=$size rankshim --launcher=none --nnodes=$size --node-rank=0 \
						--master-addr=$addr --master-port=$port true & listening $port
					echo proven $($rsh node2 SLURM_JOB_UID=0 $crowd proven $addr $port $size); wait
				done`, clustertest.BuildGo(b, "./test/crowd"), clustertest.BuildC(b, "testdata/bench/usage.c"), size, c.Addr("node1"), c.RemoteShell()))
			b.ReportMetric(s.median("members")*1000, "ms")
			b.ReportMetric(s.median("members")/s.median("bare"), "rankshim/bare")
			b.ReportMetric(s.median("proven")/s.median("members"), "proven/open")
			b.ReportMetric(s.median("members")*1e6/float64(size), "µs/member")
			b.ReportMetric((s.median("host")-s.median("alone"))/float64(size), "KiB/member")
			b.ReportMetric((s.quantile("host", 1, 0.5)-s.quantile("alone", 1, 0.5))/float64(size), "bytes/member")
		})
	}
}

// Rank 1 has been dialling for 300 ms, or starts 300 ms after the host.
func BenchmarkLateHost(b *testing.B) {
	c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
	s := measure(b, c, "node1", `export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=30000
		for round in $(seq 21); do
			for late in 0 1; do RANK=$((1 - late)) rankshim true & sleep 0.3; RANK=$late timed late$late rankshim true; wait; done
		done`)
	b.ReportMetric((s.median("late0")-s.median("late1"))/1000, "ms-lost")
}

func BenchmarkFanOut(b *testing.B) {
	clustertest.Need(b, clustertest.Torch)
	c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
	s := measure(b, c, "node1", `torchrun="`+clustertest.Tool(clustertest.Torch, "bin/python")+` -m torch.distributed.run --nproc-per-node=4 --no-python"
		# KiB: the launcher's resident set; that and its guard's; and both with shared pages counted once.
		resident='sleep 1; [ $RANK = 0 ] || exit 0
			for pid in $PPID $(pgrep -P $PPID -xf worker-guard); do cat /proc/$pid/smaps_rollup; done |
			awk "/^Rss:/ { own = own ? own : \$2; rss += \$2 } /^Pss:/ { pss += \$2 } END { print \"$0\", own, rss, pss }"'
		for round in $(seq 100); do
			timed rankshim rankshim --nproc-per-node=4 /bin/true
			((round % 20)) && continue
			timed torchrun $torchrun /bin/true
			rankshim --nproc-per-node=4 bash -c "$resident" rankshim-memory
			$torchrun bash -c "$resident" torchrun-memory
		done`)
	b.ReportMetric(s.median("rankshim")/1000, "ms")
	b.ReportMetric(s.median("torchrun")/s.median("rankshim"), "torchrun/rankshim")
	b.ReportMetric(s.median("rankshim-memory")/1024, "MiB-RSS")
	b.ReportMetric(s.quantile("rankshim-memory", 1, 0.5)/1024, "MiB-RSS-with-guard")
	b.ReportMetric(s.quantile("rankshim-memory", 2, 0.5)/1024, "MiB-PSS-with-guard")
	b.ReportMetric(s.median("torchrun-memory")/1024, "torchrun-MiB-RSS")
}

// 400 MB in lines of 100 bytes, on their way to a reader.
func BenchmarkOutput(b *testing.B) {
	c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
	s := measure(b, c, "node1", `yes $(printf %099d 0) | head -c 400000000 >lines
		through() { "$@" | cat >/dev/null; }
		plain() { cat lines | cat; }
		for round in $(seq 11); do
			timed cat through plain
			timed rankshim through rankshim --supervise cat lines
			timed tagged through rankshim --supervise --tag-output cat lines
		done`)
	b.ReportMetric(s.median("cat")/1000, "cat-ms")
	b.ReportMetric(s.median("rankshim")/s.median("cat"), "rankshim/cat")
	b.ReportMetric(s.median("tagged")/s.median("cat"), "tagged/cat")
}

// From a worker's exit on the last of four nodes to the last TERM. The hosts share a clock.
func BenchmarkFailure(b *testing.B) {
	c := clustertest.New(b, options{Nodes: 4})
	s := measure(b, c, login, `for round in $(seq 21); do
			srun -N4 -n4 rankshim --nproc-per-node=2 bash -c 'now() { echo ${EPOCHREALTIME/./}; exit 1; }
				[ $RANK = 7 ] && sleep 0.3 && now; trap now TERM; sleep 9 & wait' | sort -n >times
			echo spread $(($(tail -n 1 times) - $(head -n 1 times)))
		done`)
	b.ReportMetric(s.median("spread")/1000, "ms")
	b.ReportMetric(s.quantile("spread", 0, 1)/1000, "worst-ms")
}

// Eight PyTorch workers train for ten seconds, exec'd and then watched as closely as can be asked for.
func BenchmarkWatching(b *testing.B) {
	clustertest.Need(b, clustertest.Torch)
	c := clustertest.New(b, options{Nodes: 1, NoSlurm: true})
	s := samples{}
	for range 3 { // in one script they would outlast the cluster's time limit
		for name, rows := range measure(b, c, "node1", `export OMP_NUM_THREADS=1 RANKSHIM_RENDEZVOUS_DIR=meet
			train="`+clustertest.Tool(clustertest.Torch, "bin/python")+` `+clustertest.Path(b, "test/testdata/bench/steps.py")+`"
			for rank in {0..7}; do RANK=$rank WORLD_SIZE=8 rankshim $train alone & done; wait
			rankshim --nproc-per-node=8 $train watched
			rankshim --nproc-per-node=8 --hang-timeout=5 $train closely`) {
			s[name] = append(s[name], rows...)
		}
	}
	for _, name := range []string{"watched", "closely"} {
		b.ReportMetric(s.median(name)/s.median("alone"), name+"-steps/alone")
		b.ReportMetric(s.quantile(name, 1, 0.5), name+"-%core")
		b.ReportMetric(s.quantile(name, 2, 1)/1024, name+"-MiB")
	}
}

// From a rank's last step to the first TERM, which follows the verdict, less the timeout.
func BenchmarkHangReport(b *testing.B) {
	c := clustertest.New(b, options{})
	s := measure(b, c, login, `for round in $(seq 7); do
			srun -N2 -n2 rankshim --nproc-per-node=2 --hang-timeout=5 bash -c 'now() { echo ${EPOCHREALTIME/./}; }
				sleep 1.$((RANDOM % 10)); trap "now >>ended; exit" TERM; now >>stuck; sleep 99 & wait' 2>/dev/null
			echo late $(($(sort -n ended | head -n 1) - $(sort -n stuck | tail -n 1) - 5000000)); rm ended stuck
		done`)
	b.ReportMetric(s.median("late")/1e6, "s-late")
	b.ReportMetric(s.quantile("late", 0, 1)/1e6, "worst-s-late")
}
