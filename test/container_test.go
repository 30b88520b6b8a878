package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// makeImage makes a folder that borrows the host's programs, given --bind /usr.
const makeImage = "mkdir -p image/{usr,etc,tmp,proc,sys,dev,var/tmp}; touch image/etc/{passwd,group}; ln -s usr/{bin,lib,lib64} image"

func TestApptainer(t *testing.T) {
	clustertest.Need(t, clustertest.Apptainer)
	c := newCluster(t, options{})
	must(t, c, login, makeImage)
	rankshim, trainer := clustertest.Rankshim(t), sum(t)
	flags := fmt.Sprintf(" --quiet exec --no-privs --no-home --cleanenv --bind /usr,%s,%s ", rankshim, trainer)
	apptainer := clustertest.Tool(clustertest.Apptainer, "bin/apptainer") + flags
	must(t, c, login, "echo "+quote("exec "+apptainer+"image "+trainer)+" >in-script.sh")

	for name, command := range map[string]string{
		"rankshim outside":  apptainer + "image " + trainer,
		"named singularity": clustertest.Tool(clustertest.Apptainer, "bin/singularity") + flags + "image " + trainer,
		"in a script":       "bash in-script.sh",
		"on both sides":     apptainer + "image " + rankshim + " --strict " + trainer,
	} {
		t.Run(name, func(t *testing.T) {
			wantSum(t, c.Run(t, login, "srun -N2 --ntasks-per-node=2 -m cyclic rankshim -- "+command), "node1", "node1", "node2", "node1", "node2")
		})
	}
	t.Run("the recipe", func(t *testing.T) {
		r := c.Run(t, login, completes+fmt.Sprintf("PATH=$PATH:%s completes %s --no-privs --no-home --bind /usr,%s image %[3]s",
			clustertest.Tool(clustertest.Apptainer, "bin"), clustertest.Path(t, "scripts/examples/apptainer.sbatch"), trainer))
		wantSum(t, r, "node1", "node1", "node1", "node2", "node2")
	})
	t.Run("text stays text", func(t *testing.T) {
		const text = "$(echo a) `echo b` $HOME \\\" 'c' \\\\ d,e=f\ng\\"
		for _, more := range []string{"", "--no-eval"} {
			if got := must(t, c, "node1", "rankshim --A="+quote(text)+" -- "+apptainer+more+" image printenv A"); got != text+"\n" {
				t.Errorf("with %q: want %q, got %q", more, text, got)
			}
		}
	})
	t.Run("rankshim inside", func(t *testing.T) {
		r := c.Run(t, login, "srun -N2 "+apptainer+"image "+rankshim+" --strict true")
		wantMessages(t, r, 125, "a task of srun whose variables are gone", "a task of srun whose variables are gone")
	})
}

func TestClearedEnvironment(t *testing.T) {
	c := newCluster(t, options{})
	cleared := " env -i " + clustertest.Rankshim(t) + " "
	const script = ` bash -c '"$@"; exit' -`
	for launch, starter := range map[string]string{
		"srun -n2": "srun",
		c.Mpirun(t, clustertest.OpenMPI4) + " -n 2": "mpirun",
		c.Mpirun(t, clustertest.OpenMPI5) + " -n 2": "mpirun",
		c.Mpirun(t, clustertest.MPICH5) + " -n 2":   "mpirun",
	} {
		for _, between := range []string{"", script} {
			r := c.Run(t, login, launch+between+cleared+"echo started")
			wantMatch(t, r.Stderr, "rankshim: this is a task of "+starter+" whose variables are gone.*--nnodes=1")
			if r.Status == 0 || strings.Contains(r.Stdout, "started") {
				t.Errorf("%s: want a refusal, got %s", launch, r)
			}
		}
	}
	for _, script := range []string{
		"srun -n2" + cleared + "--launcher=none true",
		"srun -n2" + cleared + "--nnodes=1 true",
		`srun -n1 bash -c '"$@"; exit' -` + cleared + "true",
		batch + `batch -n1 --wrap "` + cleared + `true"`,
		cleared + "true",
	} {
		wantMessages(t, c.Run(t, login, script), 0)
	}
}

// The hook's rule is from its source; enroot itself does not run here.
func TestEnrootsPresets(t *testing.T) {
	c := newCluster(t, options{})
	const hook = ` bash -c 'PYTORCH_VERSION=2 MASTER_ADDR=$(scontrol show hostname $SLURM_STEP_NODELIST | head -n1) \
		MASTER_PORT=$((SLURM_JOB_ID % 4536 + 61000)) WORLD_SIZE=$SLURM_NTASKS RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec "$@"' - rankshim `
	r := c.Run(t, login, `printf 'node%d\n' 2 1 >hosts; SLURM_HOSTFILE=hosts srun -n2 -m arbitrary`+hook+sum(t))
	wantSum(t, r, "node2", "node2", "node1")

	// Neither step ends before both have started.
	step := "srun --overlap -n1" + hook + `sh -c 'echo $MASTER_PORT >>ports; until [ $(wc -l <ports) = 2 ]; do sleep 0.1; done' || echo >>ports`
	r = c.Run(t, login, "salloc -n1 bash -c "+quote(fmt.Sprintf("{ %s; } & %[1]s; wait", step))+"; sort -u ports")
	wantMessages(t, r, 0)
	wantMatch(t, r.Stdout, `^\d+\n\d+\n$`)
}
