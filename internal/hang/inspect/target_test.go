// Real processes to look at, started and read by an ordinary user.

package inspect

import (
	"bufio"
	"embed"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

//go:embed testdata/*.py testdata/*.c
var files embed.FS

var pythons = map[string]clustertest.Component{
	"3.9": clustertest.Python39, "3.10": clustertest.Python310, "3.11": clustertest.Python311,
	"3.12": clustertest.Python312, "3.13": clustertest.Python313, "3.14": clustertest.Python314, "3.15": clustertest.Python315,
}

const (
	nobody  = 65534
	demoted = "INSPECT_TEST_DEMOTED"
)

// asUser runs a test in a directory that holds testdata. Root may read anything,
// so for root it runs in another process, as nobody.
func asUser(t *testing.T, needs []clustertest.Component, test func(t *testing.T)) {
	if os.Getenv(demoted) == "" {
		clustertest.Need(t, needs...)
	}
	if os.Geteuid() != 0 {
		t.Chdir(t.TempDir())
		check(t, os.CopyFS(".", files))
		test(t)
		return
	}
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = "/", append(os.Environ(), demoted+"=1", "TMPDIR=/tmp")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("as an ordinary user: %v\n%s", err, output)
	}
}

func eachPython(t *testing.T, test func(t *testing.T, version, home string), needs ...clustertest.Component) {
	for version, component := range pythons {
		t.Run(version, func(t *testing.T) {
			asUser(t, append(needs, component), func(t *testing.T) { test(t, version, clustertest.Tool(component, "")) })
		})
	}
}

func python(home string) string { return filepath.Join(home, "bin/python") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type target struct {
	*Reader
	input  io.Writer
	output *bufio.Reader
}

func start(t *testing.T, argv ...string) target {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	return target{NewReader(cmd.Process.Pid), input, bufio.NewReader(output)}
}

func (p target) line(t *testing.T) []byte {
	t.Helper()
	line, err := p.output.ReadBytes('\n')
	check(t, err)
	return line
}

// await returns the first sample whose trainer is in this system call or state.
func (p target) await(t *testing.T, callOrState string) (s stall.Sample) {
	t.Helper()
	clustertest.Await(t, callOrState, func() bool {
		s = p.Sample(true)
		return s.Processes[0].Main.Call == callOrState || s.Processes[0].Main.State == callOrState
	})
	return s
}
