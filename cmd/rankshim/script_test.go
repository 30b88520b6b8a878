package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// TestScripts runs the built binary, and needs no GPU, launcher or root.
func TestScripts(t *testing.T) {
	path := filepath.Dir(clustertest.Rankshim(t)) + ":" + filepath.Dir(clustertest.BuildGo(t, "./scripts/examples/sum"))
	static, double := clustertest.StaticRankshim(t), ""
	if gpu.NVML {
		double = clustertest.NVMLDouble(t)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", path+":"+os.Getenv("PATH"))
			env.Setenv("STATIC", static)
			// Also on a machine with GPUs: the double has none until a script says so.
			env.Setenv("LD_LIBRARY_PATH", double)
			return nil
		},
		Condition: func(name string) (bool, error) {
			var cpus unix.CPUSet
			err := unix.SchedGetaffinity(0, &cpus)
			return name == "nvml" && gpu.NVML || name == "two-cpus" && cpus.IsSet(0) && cpus.IsSet(1), err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N COMMAND...: like exec, but for one exit status.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got := "0"
				if err := ts.Exec(args[1], args[2:]...); err != nil {
					got = err.Error()
				}
				if got != args[0] && got != "exit status "+args[0] {
					ts.Fatalf("want status %s, got %s", args[0], got)
				}
			},
		},
	})
}
