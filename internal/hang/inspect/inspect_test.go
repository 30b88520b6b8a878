package inspect

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/kernelfs"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// wantTraceback compares the stacks of target.py with those that it printed.
func wantTraceback(t *testing.T, p target, callOrState string) stall.Sample {
	t.Helper()
	var want [][]stall.Frame
	check(t, json.Unmarshal(p.line(t), &want))
	if callOrState == "read" {
		// The call has several lines, and is made from the one before its last argument.
		want[1][0].Line -= 2
	}
	p.await(t, callOrState)
	s := p.Sample(true)
	trainer := s.Processes[0]
	if len(trainer.Threads) != 1 {
		t.Fatalf("want one more thread:\n%s", s.Stacks())
	}
	got := [][]stall.Frame{trainer.Threads[0].Stack, trainer.Main.Stack}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(stall.Frame{}, "Counters")); diff != "" {
		t.Errorf("-traceback +got:\n%s", diff)
	}
	if text := fmt.Sprintf("%+v", s); strings.Contains(text, "hunter2") {
		t.Errorf("a variable's value is in the sample: %s", text)
	}
	return s
}

func TestStacksMatchTraceback(t *testing.T) {
	const script = "testdata/target.py"
	eachPython(t, func(t *testing.T, version, home string) {
		shared := python(home)
		if version != "3.15" { // conda-forge has no shared library of that one
			shared = clustertest.BuildC(t, "testdata/shared.c", "-Wl,--no-as-needed,--allow-shlib-undefined", "-L"+home+"/lib", "-Wl,-rpath,"+home+"/lib", "-lpython"+version)
		}
		for _, test := range []struct {
			name, callOrState string
			argv              []string
		}{
			{"static", "read", []string{python(home), "-I", script, "read"}},
			{"shared", "read", []string{"env", "PYTHONHOME=" + home, shared, script, "read"}},
			{"under shells", "read", []string{"sh", "-c", `sleep 1000 & sh -c '"$@"; exit' sh "$@"; exit`, "sh", python(home), script, "read"}},
			{"stopped", "T", []string{python(home), script, "stop"}},
			{"in C with the GIL", "sleep", []string{python(home), script, "gil"}},
		} {
			t.Run(test.name, func(t *testing.T) { wantTraceback(t, start(t, test.argv...), test.callOrState) })
		}
		t.Run("deleted and renamed", func(t *testing.T) {
			p := start(t, "sh", "-c", `cp "$1" trainer; exec 3<trainer; rm trainer; PYTHONHOME=$2 exec /proc/self/fd/3 "$3" read`, "sh", python(home), home, script)
			wantTraceback(t, p, "read")
		})
	}, clustertest.GCC)
}

func TestContainer(t *testing.T) {
	eachPython(t, func(t *testing.T, _, home string) {
		// Inside, Python is at a path that does not exist outside.
		p := start(t, "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-ec",
			`mkdir inside; mount --bind "$0" inside; exec inside/bin/python testdata/target.py read`, home)
		trainer := wantTraceback(t, p, "read").Processes[0]
		if trainer.Parent != p.pid {
			t.Errorf("want the child of %d, got %+v", p.pid, trainer)
		}
		clustertest.Await(t, "the thread's system call", func() bool { return p.Sample(true).Processes[0].Threads[0].Call == "read" })
		if got := Identify(trainer.PID); got.InnerPID != 1 {
			t.Errorf("want the first process of its namespace, got %+v", got)
		}
	}, clustertest.Namespaces)
}

func TestLoopsMove(t *testing.T) {
	eachPython(t, func(t *testing.T, _, home string) {
		for _, kind := range []string{"range", "list", "tuple", "enumerate", "int", "float", "global"} {
			t.Run(kind, func(t *testing.T) {
				p := start(t, python(home), "testdata/loops.py", kind)
				seen := map[uint64]bool{}
				for turn := range 20 {
					p.line(t)
					p.await(t, "read")
					first, again := p.Sample(true).Processes[0].Main, NewReader(p.pid).Sample(true).Processes[0].Main
					if !slices.Equal(first.Stack, again.Stack) || first.Globals != again.Globals {
						t.Fatalf("it moved while blocked, from %+v to %+v", first, again)
					}
					position := stall.Position(first.Stack)
					if kind == "global" {
						position = first.Globals
					}
					if seen[position] {
						t.Fatalf("turn %d looks like an earlier one", turn)
					}
					seen[position] = true
					_, err := p.input.Write([]byte{0})
					check(t, err)
				}
			})
		}
	})
}

// The other thread reuses the memory of objects that the main thread has freed.
func TestAnotherThreadDoesNotMoveTheMainOne(t *testing.T) {
	eachPython(t, func(t *testing.T, _, home string) {
		p := start(t, python(home), "testdata/target.py", "tracker")
		p.line(t)
		p.await(t, "read")
		first := p.Sample(true).Processes[0].Main
		for range 100 {
			time.Sleep(time.Millisecond)
			if now := NewReader(p.pid).Sample(true).Processes[0].Main; !cmp.Equal(first.Stack, now.Stack) || first.Globals != now.Globals {
				t.Fatal(cmp.Diff(first, now))
			}
		}
	})
}

func TestFallbacksSayWhy(t *testing.T) {
	needs := []clustertest.Component{clustertest.GCC, clustertest.Python312, clustertest.PythonFreeThreaded}
	asUser(t, needs, func(t *testing.T) {
		double := func(flags ...string) []string {
			return []string{clustertest.BuildC(t, "testdata/double.c", append(flags, "-rdynamic")...)}
		}
		for why, argv := range map[string][]string{
			"not Python":                              {"sh", "-c", "echo; read -r _"},
			"not permitted":                           {python(clustertest.Tool(clustertest.Python312, "")), "testdata/target.py", "undumpable"},
			"free-threaded build of Python 3.14":      {python(clustertest.Tool(clustertest.PythonFreeThreaded, "")), "testdata/target.py", "read"},
			"debug build of Python 3.12":              double("-DVERSION=0x030c00f0", "-DDEBUG", "-Wl,--hash-style=sysv"),
			"unknown build of Python 3.13":            double("-DVERSION=0x030d00f0", "-no-pie"),
			"Python 3.16, and the newest known is 3.": double("-DVERSION=0x031000f0"),
			"older than 3.9":                          double(),
		} {
			t.Run(why, func(t *testing.T) {
				p := start(t, argv...)
				p.line(t)
				got := p.await(t, "S").Processes[0]
				if !strings.Contains(got.NoStacks, why) || got.PID != p.pid || got.Memory == 0 || got.Main.Stack != nil {
					t.Errorf("got %+v", got)
				}
			})
		}
	})
}

func TestFollowsExec(t *testing.T) {
	asUser(t, []clustertest.Component{clustertest.GCC, clustertest.Python312}, func(t *testing.T) {
		driver := clustertest.BuildC(t, "testdata/libcuda.so.c", "-shared", "-fPIC")
		p := start(t, "sh", "-c", `echo; read -r _; LD_PRELOAD=$0 exec "$1" testdata/target.py read`, driver, python(clustertest.Tool(clustertest.Python312, "")))
		p.line(t)
		if got := p.await(t, "read").Processes[0]; got.NoStacks != stall.NotPython || got.GPU {
			t.Errorf("want a shell, got %+v", got)
		}
		_, err := p.input.Write([]byte("\n"))
		check(t, err)
		if !wantTraceback(t, p, "read").Processes[0].GPU {
			t.Error("the GPU's driver was not seen")
		}
	})
}

func TestTrainerUnderAPythonLauncher(t *testing.T) {
	asUser(t, []clustertest.Component{clustertest.GCC, clustertest.Python312}, func(t *testing.T) {
		library := clustertest.BuildC(t, "testdata/libcuda.so.c", "-shared", "-fPIC")
		program := python(clustertest.Tool(clustertest.Python312, ""))
		p := start(t, program, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])",
			"sh", "-c", `cp "$0" libtorch.so; LD_PRELOAD=./libtorch.so exec "$1" testdata/loops.py range`, library, program)
		p.line(t)
		p.await(t, "read")
		if s := p.Sample(true); s.Brief || len(s.Processes) != 2 || s.Processes[1].PID != p.pid {
			t.Fatalf("want the trainer and then the launcher, got\n%s", s.Stacks())
		}
		_, err := p.input.Write([]byte{0})
		check(t, err)
		p.line(t)
		if s := p.Sample(true); !s.Brief || len(s.Processes) != 1 || len(p.Sample(false).Processes) != 2 {
			t.Errorf("want only the trainer once it has moved, got\n%s", s.Stacks())
		}
	})
}

func TestWhileAReadBlocks(t *testing.T) {
	p := start(t, "sh", "-c", "sleep 1000 & echo; wait")
	p.line(t)
	p.reading.Store(true)
	if s := p.Sample(true); len(s.Processes) != 2 || s.Processes[0].NoStacks != "reading its memory blocks" {
		t.Errorf("got %+v", s)
	}
}

func TestChildrenByScan(t *testing.T) {
	p := start(t, "sh", "-c", "sleep 1000 & sleep 1000 & echo $!; wait")
	last := int(number(strings.TrimSpace(string(p.line(t)))))
	if got := childrenByScan()(stat{kernelfs.Stat{ID: p.pid}}); len(got) != 2 || !slices.Contains(got, last) {
		t.Errorf("want %d and another, got %v", last, got)
	}
}

func TestGoneAndNoDescriptors(t *testing.T) {
	if s := NewReader(1 << 30).Sample(true); len(s.Processes) != 0 {
		t.Errorf("got %+v", s)
	}
	p := start(t, "sleep", "1000")
	before := len(numbered("/proc/self/fd"))
	p.Sample(false)
	if after := len(numbered("/proc/self/fd")); after != before {
		t.Errorf("had %d descriptors, and now %d", before, after)
	}
}

func TestFind(t *testing.T) {
	name := fmt.Sprint("INSPECT_TEST_", os.Getpid())
	p := start(t, "env", name+"=a=b", "sh", "-c", "echo; read -r _")
	other := start(t, "env", "X"+name+"=a", name+"=", "sh", "-c", "echo; read -r _")
	p.line(t)
	other.line(t)
	found := Find(name)
	if len(found) != 1 || found[0].PID != p.pid || found[0].Parent != os.Getpid() || found[0].UID != os.Getuid() || found[0].Getenv(name) != "a=b" {
		t.Errorf("want process %d, got %+v", p.pid, found)
	}
	asUser(t, nil, func(t *testing.T) {
		for _, f := range Find("PATH") {
			if f.UID != os.Getuid() {
				t.Errorf("found another user's process: %d", f.PID)
			}
		}
	})
}
