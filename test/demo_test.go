package test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestDemo(t *testing.T) {
	clustertest.Need(t, clustertest.OpenMPI4, clustertest.Python312)
	c := newCluster(t, options{})
	// It sees only Go, the shell's tools, and the programs that each case adds.
	goEnv, err := exec.Command("go", "env").Output()
	if err != nil {
		t.Fatal(err)
	}
	python := clustertest.Tool(clustertest.Python312, "bin/python3")
	for tools, want := range map[string]string{
		"srun scontrol": "srun .*",
		"mpirun":        "mpirun .*",
		python:          "rankshim --nproc-per-node=4",
	} {
		r := c.Run(t, login, fmt.Sprintf(`bin=$(mktemp -dp "$PWD")
			for tool in bash dirname grep timeout gcc as ld %s; do ln -s "$(command -v $tool)" $bin; done
			%s
			export GOCACHE GOMODCACHE GOFLAGS; PATH=$bin:$GOROOT/bin %s`, tools, goEnv, clustertest.Path(t, "scripts/demo")))
		wantMatch(t, r.Stderr, `(?m)^\+ `+want+" -- sum$")
		if r.Status != 0 {
			t.Error(r)
		}
		wantMatch(t, r.Stdout, `^(rank=./4 .* sum=6\n){4}$`)
		wantMatch(t, r.Stderr, `\nrankshim: rank 2 on login exited with status 3\n.*\n    cannot read shard-2.tar\n`)
		if tools == python {
			wantMatch(t, r.Stderr, `\nrankshim: the job has hung for \d+s: rank 2 on login is at hang.py:35 in load_batch\n`)
		} else {
			wantMatch(t, r.Stderr, "With python3 installed")
		}
	}
}

func TestDemoWithoutGo(t *testing.T) {
	clustertest.Need(t, clustertest.Python312)
	c := newCluster(t, options{})
	demo := func(programs string) clustertest.Result {
		return c.Run(t, login, fmt.Sprintf(`bin=$(mktemp -dp "$PWD")
			for tool in bash dirname grep timeout %s %s; do ln -s "$(command -v $tool)" $bin; done
			PYTHONDONTWRITEBYTECODE=1 PATH=$bin %s`,
			clustertest.Tool(clustertest.Python312, "bin/python3"), programs, clustertest.Path(t, "scripts/demo")))
	}

	r := demo("srun scontrol rankshim")
	if r.Status != 0 {
		t.Error(r)
	}
	wantMatch(t, r.Stderr, `(?m)^\+ srun .* rankshim -- python3 sum.py$`)
	wantMatch(t, r.Stdout, `^(rank=./4 host=node. sum=6\n){4}$`)
	wantMatch(t, r.Stderr, `\nrankshim: rank 2 on login exited with status 3\n`)
	wantMatch(t, r.Stderr, `\nrankshim: the job has hung for \d+s: rank 2 on login is at hang.py:35 in load_batch\n`)

	r = demo("")
	if r.Status != 1 {
		t.Error(r)
	}
	wantMatch(t, r.Stderr, `^demo: this needs rankshim and python3 on PATH, or else Go; run 'pip install .' in `)
}
