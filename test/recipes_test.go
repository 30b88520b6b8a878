// The scripts of docs/recipes.md, as they stand. TestApptainer and
// TestExampleScripts run theirs.

package test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// completes is a shell function like batch that also fails if the job did.
const completes = `completes() {
	local out job; out=$(mktemp -p .); job=$(sbatch --parsable -o "$out" "$@") || return
	while [[ $(squeue -h -j "$job") ]]; do sleep 0.1; done; cat "$out"
	scontrol show job "$job" | grep -q JobState=COMPLETED
}
`

// forEver keeps a trainer from ending before the fault that a test has for it.
const forEver = " --steps=1000000000"

// installExamples copies the examples to the cluster. It returns the start of a
// script that goes there, with an environment's programs first on PATH.
func installExamples(t *testing.T, c *cluster, environment clustertest.Component) string {
	t.Helper()
	clustertest.Need(t, environment)
	must(t, c, login, "mkdir examples; cp "+clustertest.Path(t, "scripts/examples")+"/*.{py,json,sbatch,sh} examples")
	return completes + fmt.Sprintf("cd examples; export PATH=%s:$PATH OMP_NUM_THREADS=1\n", clustertest.Tool(environment, "bin"))
}

// wantTwoRanks checks the output of ddp.py on two ranks.
func wantTwoRanks(t *testing.T, r result) {
	t.Helper()
	wantMessages(t, r, 0)
	weights := regexp.MustCompile(`weights=[0-9a-f]{16}`).FindString(r.Stdout)
	wantMatch(t, strings.Join(rankLines(r), "\n"), fmt.Sprintf(`^rank=0 world_size=2 master_addr=node1 %s\nrank=1 world_size=2 master_addr=node1 %[1]s$`, weights))
}

func TestRecipesPageShowsTheScripts(t *testing.T) {
	page, err := os.ReadFile(clustertest.Path(t, "docs/recipes.md"))
	if err != nil {
		t.Fatal(err)
	}
	scripts, _ := filepath.Glob(clustertest.Path(t, "scripts/examples") + "/*.s[bh]*")
	if len(scripts) == 0 {
		t.Fatal("found no script")
	}
	scripts = append(scripts, clustertest.Path(t, "scripts/examples/cfg.py"), clustertest.Path(t, "scripts/examples/settings.json"))
	languages := map[string]string{".py": "python", ".json": "json"}
	for _, script := range scripts {
		text, err := os.ReadFile(script)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(page), "```"+cmp.Or(languages[filepath.Ext(script)], "bash")+"\n"+string(text)+"```\n") {
			t.Errorf("docs/recipes.md does not show %s as it is", filepath.Base(script))
		}
	}
}

func TestRecipeForPreemption(t *testing.T) {
	c := clustertest.New(t, options{SlurmConf: []string{
		"PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE", "PartitionName=urgent Nodes=ALL PriorityTier=2",
	}})
	r := c.Run(t, login, installExamples(t, c, clustertest.Torch)+requeued+`
		job=$(sbatch --parsable -o out preempt.sbatch`+forEver+`)
		trap 'cat out' EXIT
		training() { until [[ $(grep -sc '^training from' out) = $1 ]]; do [[ $(squeue -h -j $job) ]] || exit 1; sleep 0.1; done; }
		training 1; srun -Q -p urgent -N2 --exclusive true; requeued $job
		training 2; scancel -s USR1 $job; requeued $job
		training 3; scancel $job; ended $job`)
	steps := regexp.MustCompile(`(?s)training from step 0\n.*DUE TO PREEMPTION.*training from step (\d+)\n.*is requeued\n.*training from step (\d+)\n`).FindStringSubmatch(r.Stdout)
	if r.Status != 0 || steps == nil || steps[1] == steps[2] {
		t.Fatalf("want a pre-emption, a requeue and progress between them, got %s", r)
	}
	for _, step := range steps[1:] {
		wantMatch(t, r.Stdout, fmt.Sprintf(`(?s)saved step %s\n.*training from step %[1]s\n`, step))
	}
}

func TestRecipeForSpareNodes(t *testing.T) {
	c := clustertest.New(t, options{Nodes: 3})
	start := installExamples(t, c, clustertest.Torch) + `
		await() { until eval "$1"; do [[ $(squeue -h) ]] || { cat out; exit 1; }; sleep 0.1; done; }
	`
	must(t, c, login, start+"sbatch -o out spare-nodes.sbatch"+forEver+"; await '[ -e model-1.pt ]'")
	killNode(t, c, "node2")
	out := must(t, c, login, start+`await 'grep -q "resuming at step" out'
		touch resumed; await '[ model-1.pt -nt resumed ]'; cat out`)
	wantMatch(t, out, `(?s)rankshim: ranks 2-3 on node2 vanished.*  replacing: node2 by node3\n  restarting the job: restart 1 of 3\n.*resuming at step [1-9]`)
	workers := 0
	for _, p := range c.Processes("node3") {
		if strings.HasPrefix(p.Command, "python3 ddp.py") {
			workers++
		}
	}
	if workers != 2 {
		t.Errorf("want two workers on the spare, got %v", c.Processes("node3"))
	}
}

// Each trainer saves every 10 of its 30 steps. testdata/faults kills it while it saves step 20,
// and holds the next attempt at step 17 for the warning.
func TestRecipesThatResume(t *testing.T) {
	var wantSteps string
	for _, attempt := range [][2]int{{1, 20}, {11, 17}, {18, 30}} {
		for step := attempt[0]; step <= attempt[1]; step++ {
			wantSteps += fmt.Sprintln(step)
		}
	}
	for _, tc := range []struct {
		recipe, checkpoint string
		tools              clustertest.Component
	}{
		{"hf-trainer", "checkpoint-%d/trainer_state.json", clustertest.DeepSpeed},
		{"lightning", "step=%d.ckpt", clustertest.Torch},
	} {
		t.Run(tc.recipe, func(t *testing.T) {
			c := newCluster(t, options{Nodes: 3})
			r := c.Run(t, login, installExamples(t, c, tc.tools)+requeued+`
				cp -r `+clustertest.Path(t, "test/testdata/faults")+` .; export PYTHONPATH=$PWD/faults HF_HUB_OFFLINE=1
				job=$(sbatch --parsable -o out `+tc.recipe+`.sbatch)
				trap 'cat out' EXIT
				until [[ -e waiting0 && -e waiting1 ]]; do [[ $(squeue -h -j $job) ]] || exit 1; sleep 0.1; done
				scancel -s USR1 $job; requeued $job; ended $job
				scontrol show job $job | grep -q JobState=COMPLETED`)
			resuming := "resuming from .*out-1/" + tc.checkpoint + "$"
			wantMessages(t, r, 0, "no checkpoint matches", "rank 0 on node1 was killed by SIGKILL",
				fmt.Sprintf(resuming, 10), "job 1 is requeued$", fmt.Sprintf(resuming, 17))
			if steps := must(t, c, login, "cat examples/steps"); steps != wantSteps {
				t.Errorf("want the steps %v, got %v", strings.Fields(wantSteps), strings.Fields(steps))
			}
			ends := regexp.MustCompile(`rank=\d step=30 (weights=\w+)`).FindAllStringSubmatch(r.Stdout, -1)
			if len(ends) != 2 || ends[0][1] != ends[1][1] {
				t.Errorf("want two ranks at step 30 with equal weights, got %s", r)
			}
			wantMatch(t, must(t, c, login, "rankshim --status examples/logs"),
				`^ATTEMPT.*\n1 .*rank 0 on node1 was killed by SIGKILL\n2 .*after SIGUSR1, .*\n3 .*  succeeded\n(.*\n)*lost: .*queued [1-9].*work since a checkpoint`)
			if tc.recipe != "hf-trainer" {
				return
			}
			end := regexp.MustCompile(`rank=0 step=30 weights=\w+ loss=[\d.]+`)
			calm := c.Run(t, login, completes+"cd examples; export HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 PATH="+clustertest.Tool(tc.tools, "bin")+":$PATH; completes hf-trainer.sbatch")
			if got, want := end.FindString(r.Stdout), end.FindString(calm.Stdout); got != want || want == "" {
				t.Errorf("an undisturbed run ends with %q, but this one with %q\n%s", want, got, calm)
			}
		})
	}
}

func TestRecipes(t *testing.T) {
	c := clustertest.New(t, options{Nodes: 3})
	start := installExamples(t, c, clustertest.Torch)

	t.Run("from torchrun", func(t *testing.T) {
		wantEqualWeights(t, c.Run(t, login, start+"completes from-torchrun.sbatch"), "node1")
	})
	t.Run("the torchrun link", func(t *testing.T) {
		// The real torchrun is on PATH too, but would not read the variable.
		wantEqualWeights(t, c.Run(t, login, start+"RANKSHIM_LOG_DIR=linked completes torchrun-link.sbatch"), "node1")
		wantMatch(t, must(t, c, login, "cat examples/linked/.latest/rank3.attempt0.log"), "rank=3 world_size=4 ")
	})
	t.Run("a trainer that takes only a config", func(t *testing.T) {
		r := c.Run(t, login, start+"completes configured.sbatch --steps=20 && completes configured.sbatch && rm -r out-configured && completes configured.sbatch")
		wantMessages(t, r, 0, "no checkpoint matches", "resuming from out-configured/step20.json", "no checkpoint matches")
		wantMatch(t, r.Stdout, `(?s)from step 0 .*from step 20 [^\n]*\nweight=1.363547\n.*from step 0 [^\n]*\nweight=1.363547\n$`)
	})
	t.Run("a sweep", func(t *testing.T) {
		status := must(t, c, login, start+`rm -rf logs; job=$(sbatch --parsable sweep.sbatch); while [[ $(squeue -h -j $job) ]]; do sleep 0.1; done
			rankshim --status logs; ls runs/$job-*/step30.json | wc -l; rm -r logs runs`)
		for _, row := range []string{`_0 +--lr=0.01 --out=\S+ .* succeeded`, `_1 +--lr=0.1 .* succeeded`, `_2 +--lr=10 .* rank 0 on node. exited with status 1`} {
			wantMatch(t, status, `(?m)^job \d+`+row+`$`)
		}
		wantMatch(t, status, `^RUN(?s:.*)\n2\n$`)
	})
	t.Run("settings that were a Python module", func(t *testing.T) {
		r := c.Run(t, login, start+`completes settings.sbatch &&
			RANKSHIM_OVERRIDES='--LR=0.5 --OPTIONS=dict(clip=True)' completes --gpus-per-node=1 settings.sbatch --BATCH_SIZE=2`)
		wantMessages(t, r, 0)
		wantMatch(t, r.Stdout, `^device=cpu batches=2 weight=1.080000\ndevice=cuda:0 batches=4 weight=2.000000\n$`)
		r = c.Run(t, login, start+"RANKSHIM_OVERRIDES=--BATCH_SIZE=2 completes settings.sbatch")
		wantOnce(t, r, 1, `BATCH_SIZE.*lock`)
	})
	t.Run("an old multiproc.py", func(t *testing.T) {
		r := c.Run(t, login, start+"completes multiproc.sbatch")
		wantMessages(t, r, 0)
		if got, want := rankLines(r), "rank=0 world_size=4 sum=10"; len(got) != 1 || got[0] != want {
			t.Errorf("want %q alone, got %s", want, r)
		}
	})
	t.Run("a head with workers", func(t *testing.T) {
		r := c.Run(t, login, start+"completes head-and-workers.sbatch")
		wantMessages(t, r, 0)
		wantMatch(t, r.Stdout, `^(node2: 2 squared is 4\nnode3|node3: 2 squared is 4\nnode2): 3 squared is 9\n$`)
		wantNothingLeft(t, c, "node1", "node2", "node3")
	})
	t.Run("profiling one rank", func(t *testing.T) {
		wantTwoRanks(t, c.Run(t, login, start+"completes profile.sbatch --steps=7"))
		wantMatch(t, must(t, c, login, start+`python3 -c 'import pstats; pstats.Stats("rank1.prof").print_stats("mse_loss")'`), `(?m)^ +7 .*\(mse_loss\)$`)
	})
	t.Run("debugging one rank", func(t *testing.T) {
		job := c.Background(t, login, start+"mkfifo keys; ./debug.sh <>keys")
		job.AwaitOutput(t, "(Pdb) ")
		must(t, c, login, `printf '%s\n' 'tbreak train' continue 'p "stopped in rank %d" % dist.get_rank()' >examples/keys`)
		job.AwaitOutput(t, "stopped in rank 1")
		must(t, c, login, `printf '%s\n' continue quit >examples/keys`)
		wantTwoRanks(t, job.Wait(t))
	})
	t.Run("one folder", func(t *testing.T) {
		wantTwoRanks(t, c.Run(t, login, start+"completes one-folder.sbatch"))
		wantMatch(t, must(t, c, login, "cd examples; ls runs | wc -l; ls runs/.latest | xargs"),
			`^1\nevents.jsonl model.pt rank0.attempt0.log rank1.attempt0.log verdict.json\n$`)
	})
}
