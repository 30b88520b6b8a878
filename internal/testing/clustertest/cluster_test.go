package clustertest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func wantLines(t *testing.T, r Result, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSpace(r.Stdout), "\n")
	slices.Sort(got)
	if r.Status != 0 || !slices.Equal(got, want) {
		t.Errorf("want the lines %q, got %s", want, r)
	}
}

func TestLaunchers(t *testing.T) {
	c := New(t, Options{})
	t.Run("srun", func(t *testing.T) {
		r := c.Run(t, Login, `srun -N2 --gpus-per-node=4 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES $(command -v rankshim)'`)
		wantLines(t, r, "node1 0,1,2,3 "+Rankshim(t), "node2 0,1,2,3 "+Rankshim(t))
	})
	for _, flavour := range []Component{OpenMPI4, OpenMPI416, OpenMPI5, MPICH5, IntelMPI} {
		t.Run(string(flavour), func(t *testing.T) {
			program := BuildMPI(t, flavour, "testdata/allreduce.c")
			r := c.Run(t, Login, c.Mpirun(t, flavour, "node1:2", "node2:1")+" "+program)
			wantLines(t, r, "0 node1 3", "1 node1 3", "2 node2 3")
		})
		t.Run(string(flavour)+" in an allocation", func(t *testing.T) {
			r := c.Run(t, Login, "salloc -N2 --ntasks-per-node=1 "+c.Mpirun(t, flavour)+" -n 2 hostname")
			wantLines(t, r, "node1", "node2")
		})
	}
}

func TestEachJobFindsTheFirstNodeFree(t *testing.T) {
	epilog := filepath.Join(t.TempDir(), "epilog")
	if err := os.WriteFile(epilog, []byte("#!/bin/sh\nsleep 0.5\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	c := New(t, Options{SlurmConf: []string{"Epilog=" + epilog}})
	for range 2 {
		wantLines(t, c.Run(t, Login, "srun -n1 hostname"), "node1")
	}
}

func TestIgnoredSignalsStayOutside(t *testing.T) {
	c := New(t, Options{Nodes: 1, NoSlurm: true})
	signal.Ignore(syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	wantLines(t, c.Run(t, "node1", `sh -c 'kill -HUP $$'; echo $?`), "129")
}

func TestQuirks(t *testing.T) {
	c := New(t, Options{Nodes: 3, SecondNetwork: true, Quirks: map[string]Quirk{
		"node1": {Hostname: "gpu-a"},
		"node2": {Unlisted: true, PrivateNetwork: "172.17.0.1/16"},
		"node3": {OwnAddr: "127.0.1.1"},
	}})
	const names = `for name in node1 gpu-a node2 node3; do getent hosts $name; done | tr -s ' '`
	const addresses = `ip -4 -o address show scope global | awk '{ printf "%s=%s ", $2, $4 }'`
	for _, test := range []struct {
		name, host, script string
		want               []string
	}{
		{"Slurm reaches them", Login, "srun -N3 hostname", []string{"gpu-a", "node2", "node3"}},
		{"names elsewhere", Login, names, []string{"10.77.1.11 gpu-a", "10.77.1.13 node3"}},
		{"unlisted name", "node2", names, []string{"10.77.1.11 gpu-a", "10.77.1.12 node2", "10.77.1.13 node3"}},
		{"loopback name", "node3", names, []string{"10.77.1.11 gpu-a", "127.0.1.1 node3"}},
		{"interfaces", "node2", addresses, []string{"priv0=172.17.0.1/16 eth0=" + c.Addr("node2") + "/24 eth1=" + c.SecondAddr("node2") + "/24"}},
		{"second network", Login, "exec 3<>/dev/tcp/" + c.SecondAddr("node1") + "/6818 && echo reached", []string{"reached"}},
		{"no way out", "node1", "ip route show default | wc -l", []string{"0"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			wantLines(t, c.Run(t, test.host, test.script), test.want...)
		})
	}
}

func TestIPv6Only(t *testing.T) {
	c := New(t, Options{IPv6: true})
	wantLines(t, c.Run(t, Login, "srun -N2 hostname -I | tr -d ' '"), c.Addr("node1"), c.Addr("node2"))
}

func TestJobsAndProcesses(t *testing.T) {
	c := New(t, Options{})
	job := c.Background(t, "node1", "(sleep 1000 &); echo started; exec sleep 2000")
	job.AwaitOutput(t, "started")
	job.Signal(t, syscall.SIGTERM)
	if r := job.Wait(t); r.Status != 128+int(syscall.SIGTERM) {
		t.Errorf("want the status of SIGTERM, got %s", r)
	}
	var left []Process
	Await(t, "the orphan to be listed alone", func() bool {
		left = c.Processes("node1")
		return len(left) == 1 && left[0].Command == "sleep 1000"
	})
	if others := append(c.Processes(Login), c.Processes("node2")...); len(others) > 0 {
		t.Errorf("idle hosts run %v", others)
	}
	r := c.Run(t, Login, fmt.Sprintf("kill %d; while [ -e /proc/%[1]d ]; do sleep 0.01; done; echo reaped", left[0].PID))
	wantLines(t, r, "reaped")
}

func TestNothingOutlivesAKilledTest(t *testing.T) {
	Need(t, Namespaces, Slurm)
	if os.Getenv("CLUSTERTEST_VICTIM") != "" {
		c := New(t, Options{Nodes: 1})
		fmt.Println(c.init.Process.Pid, c.Dir)
		c.Run(t, Login, "srun sleep 1000")
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "CLUSTERTEST_VICTIM=1", "RANKSHIM_TEST_BINARY="+Rankshim(t))
	stdout, err := victim.StdoutPipe()
	if err == nil {
		err = victim.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var pid int
	var dir string
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &pid, &dir)
	_, _ = victim.Process.Kill(), victim.Wait()
	if err != nil {
		t.Fatalf("the victim started no cluster: %v", err)
	}
	// Process 1 becomes a zombie only once the rest of its namespace is gone.
	Await(t, "the cluster and its files to go", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		_, err := os.Stat(dir)
		return os.IsNotExist(err) && (len(stat) == 0 || strings.Contains(string(stat), ") Z "))
	})
}

func TestLargestClusterBesideAnother(t *testing.T) {
	large, small := New(t, Options{Nodes: maxNodes}), New(t, Options{Nodes: 1, NoSlurm: true})
	wantLines(t, large.Run(t, Login, "srun -N16 -n128 hostname | sort | uniq -c | grep -c ' 8 node'"), "16")
	wantLines(t, small.Run(t, Login, small.RemoteShell()+" node1 hostname"), "node1")
}
