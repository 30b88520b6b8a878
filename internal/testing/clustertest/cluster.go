// Package clustertest runs real Slurm and real MPI launchers for tests, on
// hosts made of Linux namespaces. It needs root.
//
// A cluster has the host "login", which runs no rank, and "node1" to "nodeN".
// Each has its own network, host name, /etc/hosts, /dev/shm and TMPDIR, with no
// default route and no DNS. Other files are shared, and so are process ids, which
// lets the remote shell for mpirun be a plain nsenter.
//
// Process 1 of a cluster reads a pipe from the test binary. However that binary
// ends, the pipe closes and the kernel ends every process of the cluster. No
// namespace has a name, so any number of clusters can exist at once.
package clustertest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// Login is the host from which jobs are launched.
const Login = "login"

const maxNodes = 16

// Options describes a cluster. The zero value is two nodes with Slurm.
type Options struct {
	Nodes         int              // each has 8 CPUs and 4 dummy GPUs in Slurm's eyes
	NoSlurm       bool             // for tests of mpirun alone
	NoRace        bool             // for thousands of launches, which the race detector makes several times slower
	Slurm         Component        // Slurm2411, in place of the machine's own
	SlurmAuth     bool             // auth/slurm in place of MUNGE, which takes Slurm 24.11
	SlurmConf     []string         // more lines for slurm.conf
	IPv6          bool             // no IPv4 but on loopback
	SecondNetwork bool             // all hosts share eth1 as well as eth0
	Quirks        map[string]Quirk // by node name
}

// A Quirk makes a node awkward in the ways that real ones are.
type Quirk struct {
	Hostname       string // its host name; the node's name then resolves nowhere
	Unlisted       bool   // its host name is in no /etc/hosts but its own
	OwnAddr        string // what its own /etc/hosts says for its name, such as "127.0.1.1"
	PrivateNetwork string // such as "172.17.0.1/16", on its first interface, priv0, which leads nowhere
}

// A Cluster is a running set of hosts. Its methods may be called in parallel.
type Cluster struct {
	// Dir is the working directory of every command, shared by all hosts.
	Dir string

	options  Options
	state    *tempDir
	path     string // PATH on every host
	hosts    []*host
	init     *exec.Cmd
	lifeline io.Closer
}

// New starts a cluster for one test, or skips the test if it cannot have one.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	Need(t, Namespaces)
	if !options.NoSlurm {
		Need(t, Slurm, cmp.Or(options.Slurm, Slurm))
	}
	if options.SlurmAuth { // no second version here, but the only one that has it
		options.Slurm = Slurm2411
		if Slurm2411.check() != nil {
			Lacks(t, Slurm2411.check())
		}
	}
	c, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Start builds rankshim and starts a cluster that has it on its PATH.
func Start(options Options) (*Cluster, error) {
	options.Nodes = cmp.Or(options.Nodes, 2)
	hosts, err := planHosts(options)
	if err != nil {
		return nil, err
	}
	rankshim, err := buildRankshim(!options.NoRace)
	if err != nil {
		return nil, err
	}
	state, err := newTempDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Dir:     filepath.Join(state.path, "work"),
		options: options,
		state:   state,
		path:    filepath.Dir(rankshim) + ":" + systemPath,
		hosts:   hosts,
	}
	steps := []func() error{c.startInit, c.startHosts, c.writeRemoteShell}
	if !options.NoSlurm {
		steps = append(steps, c.startSlurm)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("starting a test cluster: %w", err), c.Close())
		}
	}
	return c, nil
}

// Close ends every process of the cluster and removes its files.
func (c *Cluster) Close() error {
	if c.init != nil {
		_ = c.lifeline.Close()
		_ = c.init.Wait() // returns once the namespace is empty
	}
	var races error
	reports, _ := filepath.Glob(c.file("log/race.*"))
	for _, file := range reports {
		text, _ := os.ReadFile(file)
		races = errors.Join(races, errors.New(string(text)))
	}
	return errors.Join(races, c.state.remove())
}

// startInit starts process 1, which also reaps orphans. Its network namespace
// is the switch that joins the hosts.
func (c *Cluster) startInit() error {
	cmd := exec.Command("bash", "-ec", `
		mount --make-rprivate /
		mount -t proc proc /proc
		if [ "$1" ]; then # another release's files hide the machine's, and its plugins all of them
			mount -t overlay -o "lowerdir=$1/usr:/usr" overlay /usr
			for plugins in "$1"/usr/lib/*/slurm-wlm; do mount --bind "$plugins" "${plugins#"$1"}"; done
		fi
		mkdir -m 1777 work tmp
		mkdir etc log pid jobs spool
		echo ready
		read -r`, "bash", c.slurmRoot())
	cmd.Dir = c.state.path
	cmd.Env = c.environ()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Setsid:     true,
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	c.init, c.lifeline = cmd, lifeline
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		return fmt.Errorf("its first process said %q", line)
	}
	return nil
}

// onSwitch returns a command that runs beside process 1.
func (c *Cluster) onSwitch(argv ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(c.init.Process.Pid), "--pid", "--mount", "--net", "--wdns=" + c.state.path}
	// If the tests run under nohup or in a script's background, they have signals ignored.
	cmd := exec.Command("env", slices.Concat([]string{"--default-signal", "nsenter"}, enter, argv)...)
	cmd.Env = c.environ()
	return cmd
}

// environ is the whole environment of a command: nothing of the test's own,
// such as an enclosing Slurm job's variables, gets in.
func (c *Cluster) environ() []string {
	return []string{
		"PATH=" + c.path,
		"HOME=" + c.Dir,
		"TMPDIR=" + c.file("tmp"),
		"SLURM_CONF=" + c.file("etc/slurm.conf"),
		"GORACE=atexit_sleep_ms=0 log_path=" + c.file("log/race"),
		"USER=root", "LOGNAME=root", "SHELL=/bin/bash", "LANG=C.UTF-8",
	}
}

// file returns the path of one of the cluster's own files.
func (c *Cluster) file(name string) string {
	return filepath.Join(c.state.path, name)
}

func (c *Cluster) writeFiles(files map[string]string) error {
	for name, text := range files {
		if err := os.WriteFile(c.file(name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// output runs a command of the harness itself, whose failure is never expected.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, text)
	}
	return string(text), nil
}
