// rankshim through a link named torchrun, beside the real one.

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// linkTorchrun makes ./torchrun, and ./show, which prints what a worker gets.
func linkTorchrun(t *testing.T, c *cluster) {
	t.Helper()
	must(t, c, "node1", `ln -s "$(command -v rankshim)" torchrun
cat >show <<'END'
#!/bin/bash
line=
for name in RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE ROLE_NAME ROLE_RANK ROLE_WORLD_SIZE \
	TORCHELASTIC_RESTART_COUNT TORCHELASTIC_MAX_RESTARTS TORCH_NCCL_ASYNC_ERROR_HANDLING OMP_NUM_THREADS $ALSO; do
	line+=" $name=${!name-unset}"
done
echo "shown out on $(hostname)$line" "${@@Q}"
echo "shown err $RANK" >&2
END
chmod +x show`)
}

func TestWorkersGetWhatTorchrunGivesThem(t *testing.T) {
	clustertest.Need(t, clustertest.Torch)
	c := newCluster(t, options{})
	linkTorchrun(t, c)
	for name, test := range map[string]struct {
		line  string
		lines int
	}{
		"module": {`PYTHON_EXEC=./show $RUN --standalone --nnode=1 --nproc_per_node 3 --role trainer --max_restarts 2 ` +
			`--local-ranks-filter 0,1 --tee 0:1,2:3 -r 1:2 -m pkg.train -- --lr 1 'a b' -- ''`, 3},
		"variables": {`PET_NPROC_PER_NODE=auto PET_NO_PYTHON=1 PET_TEE=3 ALSO='MASTER_PORT TORCHELASTIC_RUN_ID' MASTER_PORT=1 ` +
			`TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE='${role_name}/$rank ' taskset -c "$(taskset -pc $$ | grep -o '[0-9]*$')" ` +
			`$RUN --master_port 23456 --rdzv_id job7 ./show`, 2},
		"static": {`srun -N2 bash -c 'ALSO="MASTER_ADDR MASTER_PORT" PYTHON_EXEC=./show exec $RUN --nnodes 2 --node_rank $((1 - SLURM_NODEID)) ` +
			`--nproc_per_node $((1 + SLURM_NODEID)) --master_addr node2 --master_port 6000 train.py'`, 6},
	} {
		t.Run(name, func(t *testing.T) {
			shown := func(program string) (all []string) {
				r := c.Run(t, "node1", "unset OMP_NUM_THREADS; export RUN="+program+"; "+test.line)
				for _, line := range lines(r.Stdout + r.Stderr) {
					if strings.Contains(line, "shown ") {
						all = append(all, line)
					}
				}
				if r.Status != 0 || len(all) != test.lines {
					t.Fatalf("%s: want %d lines, got %s", program, test.lines, r)
				}
				return all
			}
			if diff := cmp.Diff(shown(clustertest.Tool(clustertest.Torch, "bin/torchrun")), shown("./torchrun")); diff != "" {
				t.Errorf("-torchrun +rankshim:\n%s", diff)
			}
		})
	}
}

func TestTorchrunLinesOnSeveralNodes(t *testing.T) {
	c := newCluster(t, options{Nodes: 3, Quirks: map[string]clustertest.Quirk{"node2": {OwnAddr: "127.0.1.1"}}})
	linkTorchrun(t, c)
	line := func(nodes int, more string) string {
		return fmt.Sprintf("./torchrun --nnodes %d --rdzv_backend c10d --rdzv_id 7 %s --no-python %s", nodes, more, sum(t))
	}
	// together runs a script on each host, and joins what they print.
	together := func(t *testing.T, hostsAndScripts ...string) (all result) {
		var jobs []*clustertest.Job
		for i := 0; i < len(hostsAndScripts); i += 2 {
			jobs = append(jobs, c.Background(t, hostsAndScripts[i], hostsAndScripts[i+1]))
		}
		for _, job := range jobs {
			r := job.Wait(t)
			all.Stdout, all.Stderr, all.Status = all.Stdout+r.Stdout, all.Stderr+r.Stderr, max(all.Status, r.Status)
		}
		return all
	}
	t.Run("one line on every node", func(t *testing.T) {
		same := "RANKSHIM_SECRET=s " + line(3, "--nproc_per_node 2 --rdzv_endpoint node3:29500")
		wantSum(t, together(t, "node3", same, "node1", same, "node2", same), "node3", "node3", "node3", "node1", "node1", "node2", "node2")
	})
	t.Run("PyTorch, at a node that takes its name for loopback", func(t *testing.T) {
		clustertest.Need(t, clustertest.Torch)
		same := fmt.Sprintf("PATH=%s:$PATH ./torchrun --nnodes 2 --rdzv_backend c10d --rdzv_endpoint node2:29500 %s",
			clustertest.Tool(clustertest.Torch, "bin"), clustertest.Path(t, "test/testdata/frameworks/torch_sum.py"))
		wantRankSum(t, together(t, "node1", same, "node2", same), "node2", "node1")
	})
	t.Run("under srun", func(t *testing.T) {
		r := c.Run(t, login, "srun -w node1,node3 -N2 "+line(2, "--rdzv_endpoint node3:29500"))
		wantSum(t, r, "node1", "node1", "node3")
	})
	t.Run("a range under srun", func(t *testing.T) {
		r := c.Run(t, login, "srun -w node1,node3 -N2 "+strings.Replace(line(1, "--rdzv_endpoint node3:29501"), "1", "1:4", 1))
		wantLines(t, r, sumLines("node1", "node1", "node3"))
		wantOnce(t, r, 0, "note: .* runs on the 2 node.* will not change")
	})
	t.Run("srun without --nnodes", func(t *testing.T) {
		r := c.Run(t, login, "srun -N2 ./torchrun --nproc_per_node 2 --no-python printenv WORLD_SIZE")
		wantMatch(t, r.Stdout, "^(2\n){4}$")
		wantOnce(t, r, 0, "note: .*2 tasks runs a separate job; for one job, add --nnodes=2")
	})
	t.Run("with a spare", func(t *testing.T) {
		for options, want := range map[string]string{
			"": "node1/2 node3/2", "--nnodes=1:4 --rdzv_backend=c10d --rdzv_endpoint=node2": "node1/2 node3/2", "--standalone": "node1/1",
		} {
			r := c.Run(t, login, "RANKSHIM_SPARE_NODES=1 salloc -Q -N3 --no-kill ./torchrun "+options+` --no-python sh -c '
				[ $(hostname) != node2 ] || kill -9 $PPID; [ $WORLD_SIZE$TORCHELASTIC_RESTART_COUNT != 20 ] || sleep 100; echo $(hostname)/$WORLD_SIZE'`)
			if got := strings.Join(lines(r.Stdout), " "); r.Status != 0 || got != want {
				t.Errorf("torchrun %s: want %s, got %s", options, want, r)
			}
		}
	})
	t.Run("two on one host", func(t *testing.T) {
		same := "./torchrun --nnodes 2 --rdzv_backend c10d --rdzv_endpoint localhost --no-python ./show"
		r := together(t, "node1", same, "node1", same)
		for rank := range 2 {
			wantMatch(t, r.Stdout, fmt.Sprintf(" RANK=%d WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 GROUP_RANK=%[1]d GROUP_WORLD_SIZE=2 ", rank))
		}
	})
	t.Run("a node is missing", func(t *testing.T) {
		r := c.Run(t, "node1", line(2, "--rdzv_endpoint node1 --rdzv_conf join_timeout=2"))
		wantOnce(t, r, 125, "not all 2 nodes have come to node1:29400: so far only node1")
	})
	t.Run("counts differ", func(t *testing.T) {
		r := together(t, "node1", line(2, "--rdzv_endpoint node1"), "node3", line(3, "--rdzv_endpoint node1"))
		const why = "node3 has --nnodes=3, but node1 has 2"
		wantMessages(t, r, 125, why, why)
	})
}
