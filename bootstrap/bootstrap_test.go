package bootstrap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// slurmHosts gives each rank's node in the Slurm captures. A shell has one.
var slurmHosts = map[string]string{
	"arbitrary": "3121", "array": "12", "block-2x2": "1122", "cyclic": "1212", "cyclic-uneven": "12311",
	"export-none": "12", "gpu-bind-single": "11", "gpus-per-node": "11", "gpus-per-task": "1122", "gpus-per-task-2": "11",
	"het": "122", "het-reversed": "311", "mpi-pmi2": "112", "mpi-pmix": "112", "nodelist-reordered": "13",
	"plane": "112211", "resv-ports": "12", "salloc-interactive-step": "1", "salloc-shell": "1",
	"sbatch-arbitrary": "3121", "sbatch-het": "311", "sbatch-mpich": "1122", "sbatch-openmpi": "1122",
	"sbatch-preserve-env": "11", "sbatch-shell": "1", "sbatch-shell-from-step": "3", "sbatch-shell-no-ntasks": "1",
	"sbatch-srun": "1122", "sbatch-subset-n2": "12", "sbatch-subset-relative": "22", "srun-pty": "1", "uneven": "11123",
}

func capture(t *testing.T, dir string, rank int) []string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("%s/rank%d.env", dir, rank))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(text), "\n")
}

func TestCaptures(t *testing.T) {
	dirs, _ := filepath.Glob("testdata/*/*")
	if len(dirs) != 75 {
		t.Fatalf("want 75 captures, got %d", len(dirs))
	}
	for _, dir := range dirs {
		t.Run(dir, func(t *testing.T) {
			text, _ := os.ReadFile(dir + "/hosts")
			hosts := strings.Fields(string(text))
			for _, digit := range slurmHosts[filepath.Base(dir)] {
				if len(text) == 0 {
					hosts = append(hosts, "node"+string(digit))
				}
			}
			launcher := "slurm"
			switch {
			case strings.Contains(dir, "openmpi"):
				launcher = "openmpi"
			case strings.Contains(dir, "flux") && len(hosts) > 1:
				launcher = "flux"
			case strings.Contains(dir, "htcondor"):
				launcher = "htcondor"
			case strings.Contains(dir, "mpich") || strings.Contains(dir, "mvapich") || strings.Contains(dir, "intel"):
				launcher = "hydra"
			case len(hosts) == 1:
				launcher = "none"
			}
			var first Identity
			for rank, host := range hosts {
				// Where the launcher names the node, the kernel's name must not count.
				hostname := "kernel"
				unnamed := strings.Contains(dir, "flux") || launcher == "htcondor"
				if unnamed || strings.HasSuffix(dir, "sbatch-mpich") || strings.HasSuffix(dir, "salloc-shell") {
					hostname = host
				}
				got, err := Detect(Process{Env: capture(t, dir, rank), Hostname: hostname})
				if rank == 0 {
					first = got
				}
				others := func(list []string) int {
					return len(slices.DeleteFunc(slices.Clone(list), func(h string) bool { return h != host }))
				}
				want := Identity{
					Launcher: launcher, Job: first.Job, Rank: rank, Size: len(hosts), LocalRank: others(hosts[:rank]),
					LocalSize: others(hosts), Node: host, Warning: got.Warning, Alone: got.Alone,
				}
				switch launcher {
				case "flux":
					want.LocalSize = 0
				case "htcondor":
					want.LocalRank, want.LocalSize = -1, 0
				case "slurm":
					want.Nodes = slices.Compact(slices.Sorted(slices.Values(hosts)))
				}
				if diff := cmp.Diff(want, got); diff != "" || err != nil {
					t.Errorf("rank %d: %v\n%s", rank, err, diff)
				}
			}
			if anonymous := launcher == "none" || launcher == "hydra" && !strings.Contains(dir, "intel"); anonymous != (first.Job == "") {
				t.Errorf("the job is %q", first.Job)
			}
			if forgot := launcher == "none" && !strings.HasSuffix(dir, "from-step") && !strings.Contains(dir, "flux"); forgot != strings.Contains(first.Warning, "srun") {
				t.Errorf("the warning is %q", first.Warning)
			}
			if inScript := first.Warning != "" && strings.Contains(dir, "batch"); inScript != (first.Alone != AloneMayBeRight) {
				t.Errorf("being alone is judged as %d", first.Alone)
			}
		})
	}
}

const step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_GTIDS=0,1 SLURM_STEP_NODELIST=n[1-2] SLURM_TASK_PID=9"

func TestDetect(t *testing.T) {
	const ompi = " OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 "
	const torch = " TORCHELASTIC_RUN_ID=x RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 MASTER_ADDR=m MASTER_PORT=1 "
	const hook = " PYTORCH_VERSION=2 SLURM_NTASKS=6 RANK=1 WORLD_SIZE=6 LOCAL_RANK=1 MASTER_PORT=61007 "
	for _, tc := range []struct{ name, env, task, force, want string }{
		{"nothing", "", "", "", "none 0/1 job="},
		{"empty variables", "RANK= WORLD_SIZE= SLURM_PROCID=", "", "", "none 0/1 job="},
		{"decimal", "RANK=010 WORLD_SIZE=11", "", "", "env 10/11 job="},
		{"requeued", step + " SLURM_RESTART_COUNT=2", "", "", "slurm 1/4 job=7.0-r2"},
		{"mpirun inside a step", step + ompi, step, "", "openmpi 5/6 job="},
		{"a step inside mpirun", step + ompi, step + ompi, "", "slurm 1/4 job=7.0"},
		{"torchrun inside a step", step + torch, step, "", "torchrun 5/8 job=x master=m"},
		{"a step inside torchrun", step + torch, step + torch, "", "slurm 1/4 job=7.0"},
		{"a step that sets RANK as Slurm would", step + " RANK=1 WORLD_SIZE=4", step, "", "slurm 1/4 job=7.0"},
		{"a step that starts ranks of its own", step + " RANK=6 WORLD_SIZE=8", step, "", "env 6/8 job="},
		{"forced", step + ompi, "", "slurm", "slurm 1/4 job=7.0"},
		{"forced alone", step + " RANK=x", "", "none", "none 0/1 job="},
		{"Flux on a Cray", "FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 FLUX_JOB_ID=ƒ2 PALS_RANKID=1 PMI_RANK=1", "", "", "flux 1/2 job=ƒ2"},
		{"jsrun", "JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=2 LSB_JOBID=3" + ompi, "", "", "jsrun 1/2 job=3"},
		{"PALS", "PALS_RANKID=1 WORLD_SIZE=2 PALS_APID=a PMI_RANK=1", "", "", "pals 1/2 job=a"},
		{"PALS with its own size", "PALS_RANKID=1 PALS_WORLD_SIZE=3 WORLD_SIZE=9", "", "", "pals 1/3 job="},
		{"Kubeflow's range of one", "PET_NODE_RANK=1 PET_NNODES=2:2", "", "", "kubeflow 1/2 job="},
		{"SageMaker", `SM_HOSTS=["algo-2","algo-1"] SM_CURRENT_HOST=algo-2 TRAINING_JOB_NAME=j`, "", "", "sagemaker 1/2 job=j master=algo-1"},
		{"SageMaker with the user's master", `SM_HOSTS=["a","b"] SM_CURRENT_HOST=a MASTER_ADDR=m`, "", "", "sagemaker 0/2 job= master=m"},
		{"ranks set by hand on SkyPilot", "SKYPILOT_NODE_RANK=1 SKYPILOT_NUM_NODES=2 RANK=5 WORLD_SIZE=8", "", "", "env 5/8 job="},
		{"Kubeflow's JAX", "JAX_PROCESS_ID=1 JAX_NUM_PROCESSES=2 JAX_COORDINATOR_ADDRESS=p:1 JOB_COMPLETION_INDEX=1", "", "", "jax 1/2 job= master=p"},
		{"an indexed job with a size", "JOB_COMPLETION_INDEX=2 WORLD_SIZE=3", "", "", "kubernetes 2/3 job="},
		{"an indexed job without", "JOB_COMPLETION_INDEX=2", "", "", "kubernetes 0/1 job="},
		{"enroot's hook", step + hook + "MASTER_ADDR=n1", step, "", "slurm 1/4 job=7.0"},
		{"enroot's hook with the user's master", step + hook + "MASTER_ADDR=m", step, "", "slurm 1/4 job=7.0 master=m"},
		{"torchrun on the hook's master", step + hook + "MASTER_ADDR=n1 TORCHELASTIC_RUN_ID=x", step, "", "torchrun 1/6 job=x master=n1"},
		{"MVAPICH2", "MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2 MPIRUN_ID=4", "", "", "mvapich2 1/2 job=4"},
		{"Kubeflow", "PET_NODE_RANK=1 PET_NNODES=2 PET_MASTER_ADDR=p RANK=1 WORLD_SIZE=16", "", "", "kubeflow 1/2 job= master=p"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := Process{Env: strings.Fields(tc.env), Launcher: tc.force}
			if tc.task != "" {
				p.task = &slurmTask{env: index(strings.Fields(tc.task))}
			}
			if got := summary(Detect(p)); got != tc.want {
				t.Errorf("want %q, got %q", tc.want, got)
			}
		})
	}
}

func summary(id Identity, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.TrimSuffix(fmt.Sprintf("%s %d/%d job=%s master=%s", id.Launcher, id.Rank, id.Size, id.Job, id.MasterAddr), " master=")
}

func TestNested(t *testing.T) {
	exported := strings.Fields(step + " RANK=1 WORLD_SIZE=4 LOCAL_RANK=1 MASTER_ADDR=n1 MASTER_PORT=20000")
	name, value := Mark(exported)
	for changes, want := range map[string]string{
		"":                                 "rankshim 1/4 job= master=n1",
		"SLURM_STEP_ID=1":                  "slurm 1/4 job=7.1",
		"SLURM_STEP_ID=1 MASTER_ADDR=mine": "slurm 1/4 job=7.1 master=mine",
		"PMI_RANK=0 PMI_SIZE=2 MPI_LOCALRANKID=0": "hydra 0/2 job=",
	} {
		env := slices.Concat(strings.Fields(changes), exported, []string{name + "=" + value})
		if got := summary(Detect(Process{Env: env})); got != want {
			t.Errorf("with %q: want %q, got %q", changes, want, got)
		}
	}
}

func TestBadEnvironments(t *testing.T) {
	for env, want := range map[string]string{
		"RANK=one WORLD_SIZE=2":                      `RANK="one" is not a whole number`,
		"RANK=-1 WORLD_SIZE=2":                       `RANK="-1" is not a whole number`,
		"RANK=0x1 WORLD_SIZE=2":                      `RANK="0x1" is not a whole number`,
		"RANK=2 WORLD_SIZE=2":                        `RANK="2" is not below WORLD_SIZE=2`,
		"RANK=0 WORLD_SIZE=0":                        `WORLD_SIZE="0" is not a whole number from 1`,
		"RANK=0 WORLD_SIZE=99999999999999999999":     `WORLD_SIZE="99999999999999999999" is not`,
		"WORLD_SIZE=2":                               `WORLD_SIZE="2" is set but RANK is not`,
		"WORLD_SIZE=2 SLURM_JOB_ID=1":                `WORLD_SIZE="2" is set but RANK is not; in a Slurm job, put srun`,
		"OMPI_COMM_WORLD_RANK=1":                     `OMPI_COMM_WORLD_RANK="1" is set but OMPI_COMM_WORLD_SIZE is not`,
		"MPI_LOCALRANKID=0":                          `MPI_LOCALRANKID="0" is set but PMI_RANK is not`,
		"PMIX_RANK=3":                                `PMIX_RANK="3" comes from a launcher`,
		"PALS_RANKID=3":                              `PALS_RANKID="3" is set but WORLD_SIZE is not`,
		"SLURM_PROCID=3":                             `SLURM_PROCID="3" is set but SLURM_STEP_NUM_TASKS is not`,
		"SLURM_STEP_ID=0 SLURM_PROCID=0":             `SLURM_PROCID="0" is set but SLURM_STEP_NUM_TASKS is not`,
		"SLURM_STEP_NODELIST=n[1- " + step:           `SLURM_STEP_NODELIST="n[1-" is not a node list`,
		"SLURM_STEP_NODELIST=, " + step:              `SLURM_STEP_NODELIST="," names no node`,
		"SLURM_GTIDS=2,3 " + step:                    `SLURM_GTIDS="2,3" does not fit`,
		"RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=3":     `LOCAL_WORLD_SIZE="3" is above WORLD_SIZE=2`,
		"RANK=0 WORLD_SIZE=2 LOCAL_RANK=2":           `LOCAL_RANK="2" is not below WORLD_SIZE=2`,
		"PET_NNODES=1:2":                             `PET_NNODES="1:2" is a range, but rankshim's jobs are not elastic`,
		"PET_NNODES=2 SLURM_JOB_ID=1 SLURM_NTASKS=2": `PET_NNODES="2" is set but PET_NODE_RANK is not; in a Slurm job, put srun`,
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2 JSM_NAMESPACE_LOCAL_SIZE=3": `JSM_NAMESPACE_LOCAL_SIZE="3" is above`,
		"SM_HOSTS=a,b SM_CURRENT_HOST=a":                                       `SM_HOSTS="a,b" is not a JSON list`,
		`SM_HOSTS=["a"] SM_CURRENT_HOST=b`:                                     `SM_CURRENT_HOST="b" is not in SM_HOSTS`,
		"JAX_PROCESS_ID=0 JAX_NUM_PROCESSES=2 JAX_COORDINATOR_ADDRESS=p":       `JAX_COORDINATOR_ADDRESS="p" is not a host and a port`,
		"MASTER_PORT=65536":                                                    `MASTER_PORT="65536" is not a whole number from 1 to 65535`,
	} {
		if got := summary(Detect(Process{Env: strings.Fields(env)})); !strings.HasPrefix(got, want) {
			t.Errorf("%s: want %q, got %q", env, want, got)
		}
	}
}

// Whatever the environment, the answer is an error or a consistent identity.
func FuzzDetect(f *testing.F) {
	f.Add(step)
	f.Add("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 RANKSHIM_PARENT=a,b,c,d")
	f.Fuzz(func(t *testing.T, env string) {
		id, err := Detect(Process{Env: strings.Fields(env)})
		if err == nil && (id.Rank < 0 || id.Rank >= id.Size || id.LocalSize > id.Size || id.LocalRank >= id.Size ||
			id.LocalSize > 0 && id.LocalRank >= id.LocalSize) {
			t.Errorf("inconsistent: %+v", id)
		}
	})
}
