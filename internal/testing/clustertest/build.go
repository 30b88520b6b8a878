// Programs that tests run. Each is built once for a test binary, in a directory
// of its own that any user can read.

package clustertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	buildDir = sync.OnceValues(newTempDir)
	builds   sync.Map // of func() (string, error), by command line

	moduleRoot = sync.OnceValues(func() (string, error) {
		goMod, err := output(exec.Command("go", "env", "GOMOD"))
		return filepath.Dir(strings.TrimSpace(goMod)), err
	})
)

// Path returns the absolute path of a file given from the repository's root.
func Path(t testing.TB, file string) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, file)
}

// Rankshim returns the path of the default build, which is the one on every
// host's PATH. $RANKSHIM_TEST_BINARY puts another file named rankshim in its
// place, such as a release.
func Rankshim(t testing.TB) string {
	t.Helper()
	path, err := buildRankshim(true)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildRankshim(mayRace bool) (string, error) {
	if path := os.Getenv("RANKSHIM_TEST_BINARY"); path != "" {
		return path, nil
	}
	if detectRaces && mayRace {
		return buildGo("./cmd/rankshim", "GOFLAGS=-race")
	}
	return buildGo("./cmd/rankshim")
}

var detectRaces bool

// DetectRaces has rankshim built with the race detector, if the tests are. A race
// on any host then fails the cluster's test. Call it from TestMain.
func DetectRaces() {
	info, _ := debug.ReadBuildInfo()
	detectRaces = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// StaticRankshim returns the path of the build without cgo and NVML.
func StaticRankshim(t testing.TB) string {
	t.Helper()
	return BuildGo(t, "./cmd/rankshim", "CGO_ENABLED=0")
}

// BuildGo builds a main package, given from the repository's root as in
// "./cmd/rankshim", with more variables for the go command. It returns the path.
func BuildGo(t testing.TB, pkg string, env ...string) string {
	t.Helper()
	path, err := buildGo(pkg, env...)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildGo(pkg string, env ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	return build(filepath.Base(pkg), append([]string{pkg}, env...), func(path string) *exec.Cmd {
		cmd := exec.Command("go", "build", "-o", path, pkg)
		cmd.Dir = root
		cmd.Env = append(os.Environ(), env...)
		return cmd
	})
}

// BuildC compiles a C program and returns its path.
func BuildC(t testing.TB, source string, flags ...string) string {
	t.Helper()
	return compile(t, "gcc", programName(source), append([]string{source}, flags...)...)
}

// NVMLDouble returns a directory for LD_LIBRARY_PATH that holds a double of
// NVIDIA's library. internal/sys/gpu/testdata/nvml.c lists the variables that steer it.
func NVMLDouble(t testing.TB, flags ...string) string {
	t.Helper()
	args := append([]string{Path(t, "internal/sys/gpu/testdata/nvml.c"), "-shared", "-fPIC"}, flags...)
	return filepath.Dir(compile(t, "gcc", "libnvidia-ml.so.1", args...))
}

func programName(source string) string {
	return strings.TrimSuffix(filepath.Base(source), ".c")
}

func compile(t testing.TB, compiler, name string, args ...string) string {
	t.Helper()
	Need(t, GCC)
	path, err := build(name, append([]string{compiler}, args...), func(path string) *exec.Cmd {
		return exec.Command(compiler, append([]string{"-Wall", "-o", path}, args...)...)
	})
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build runs the command that writes a program, unless it has run for this key.
func build(name string, key []string, command func(path string) *exec.Cmd) (string, error) {
	once, _ := builds.LoadOrStore(strings.Join(key, "\x00"), sync.OnceValues(func() (string, error) {
		top, err := buildDir()
		if err != nil {
			return "", err
		}
		dir, err := readableTempDir(top.path)
		if err != nil {
			return "", err
		}
		path := filepath.Join(dir, name)
		_, err = output(command(path))
		return path, err
	}))
	return once.(func() (string, error))()
}
