package test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/rankshim/rankshim/internal/clustertest"
)

func TestDemo(t *testing.T) {
	clustertest.Need(t, clustertest.OpenMPI4)
	c := newCluster(t, options{})
	// It sees only Go, the shell's tools, and the launchers that each case adds.
	goEnv, err := exec.Command("go", "env").Output()
	if err != nil {
		t.Fatal(err)
	}
	for launcher, want := range map[string]string{
		"srun scontrol": "srun .*",
		"mpirun":        "mpirun .*",
		"":              "rankshim --nproc-per-node=4",
	} {
		r := c.Run(t, login, fmt.Sprintf(`bin=$(mktemp -dp "$PWD")
			for tool in bash dirname grep timeout gcc as ld %s; do ln -s "$(command -v $tool)" $bin; done
			%s
			export GOCACHE GOMODCACHE GOFLAGS; PATH=$bin:$GOROOT/bin %s`, launcher, goEnv, clustertest.Path(t, "scripts/demo")))
		wantMatch(t, r.Stderr, `(?m)^\+ `+want+" -- sum$")
		if r.Status != 0 {
			t.Error(r)
		}
		wantMatch(t, r.Stdout, `^(rank=./4 .* sum=6\n){4}$`)
	}
}
