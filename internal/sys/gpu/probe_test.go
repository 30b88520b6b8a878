//go:build linux && cgo

package gpu

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// The loader reads LD_LIBRARY_PATH at start-up, so each case calls List in a
// new process: this test binary under another name.
const listerName = "gpu-lister"

func TestMain(m *testing.M) {
	switch os.Args[0] {
	case HelperName:
		os.Exit(Helper(os.Stdout))
	case listerName:
		timeout, err := time.ParseDuration(os.Args[1])
		var a answer
		if err == nil && len(os.Args) > 2 {
			a.Devices, _, err = Read(os.Args[2:], timeout)
		} else if err == nil {
			a.Devices, err = List(timeout)
		}
		if err != nil {
			a.Error = err.Error()
		}
		if json.NewEncoder(os.Stdout).Encode(a) != nil {
			os.Exit(1)
		}
	default:
		m.Run()
	}
}

func lister(library, timeout string, env ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{listerName, timeout},
		Env:  append(env, "LD_LIBRARY_PATH="+library, "GORACE=atexit_sleep_ms=0"),
	}
}

func list(t *testing.T, cmd *exec.Cmd) answer {
	t.Helper()
	output, err := cmd.CombinedOutput()
	var a answer
	if err != nil || json.Unmarshal(output, &a) != nil {
		t.Fatalf("lister: %v\n%s", err, output)
	}
	return a
}

func whole(index int, cpus ...int) Device {
	return Device{UUID: fmt.Sprintf("GPU-%08x-0000-0000-0000-000000000000", index), Index: index, CPUs: cpus}
}

func instance(index, slot int, cpus ...int) Device {
	return Device{UUID: fmt.Sprintf("MIG-%08x-%04x-0000-0000-000000000000", index, slot), Index: index, CPUs: cpus}
}

func TestList(t *testing.T) {
	for _, c := range []struct {
		name, env string
		want      []Device
		wantError string
	}{
		{name: "no GPUs", env: "GPUS=0"},
		{name: "no driver", env: "GPUS=2 INIT=no-driver"},
		{name: "two GPUs", env: "GPUS=2", want: []Device{whole(0), whole(1)}},
		{name: "no permission", env: "GPUS=3 DENIED=0,2", want: []Device{whole(1)}},
		{name: "banner on stdout", env: "GPUS=1 INIT=banner", want: []Device{whole(0)}},
		{name: "affinity", env: "GPUS=3 CPUS=0-1:63-64,700", want: []Device{whole(0, 0, 1), whole(1, 63, 64, 700), whole(2)}},
		{name: "MIG", env: "GPUS=3 MIG=1 CPUS=0:1:2", want: []Device{whole(0, 0), instance(1, 0, 1), instance(1, 2, 1), whole(2, 2)}},
		{name: "lost GPU", env: "GPUS=2 LOST=1", wantError: "NVML error 15 for GPU 1; " + cure},
		{name: "version mismatch", env: "INIT=mismatch", wantError: "nvmlInit returned NVML error 18; " + cure},
		{name: "crash", env: "INIT=crash", wantError: "the probe died in the NVIDIA driver"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var env []string
			for setting := range strings.FieldsSeq(c.env) {
				env = append(env, "FAKE_NVML_"+setting)
			}
			got := list(t, lister(clustertest.NVMLDouble(t), "1m", env...))
			if diff := cmp.Diff(c.want, got.Devices); diff != "" {
				t.Errorf("devices (-want +got):\n%s", diff)
			}
			if (got.Error == "") != (c.wantError == "") || !strings.Contains(got.Error, c.wantError) {
				t.Errorf("got error %q, want %q", got.Error, c.wantError)
			}
		})
	}
}

func TestRead(t *testing.T) {
	known, lost := State{Known: true}, State{Known: true, Fault: "is lost (NVML error 15)"}
	for _, c := range []struct {
		name, env, entry string
		want             State
	}{
		{"nothing is supported", "", "1", known},
		{"no such GPU", "", "2", State{}},
		{"load and memory", "load.1=98;used.1=3;action.1=0", "GPU-00000001", State{Known: true, HasLoad: true, Busy: 98, Used: 3 << 20}},
		{"a power cap", "slowed.1=4", "1", known},
		{"heat", "slowed.1=72", "1", State{Known: true, Slowed: "heat"}},
		{"a reset", "action.1=1", "1", State{Known: true, Fault: "needs a reset, a reboot or a drain, says its driver (NVML field 230)"}},
		{"lost", "FAKE_NVML_LOST=1", "1", lost},
		{"lost, by its UUID", "FAKE_NVML_LOST=1", "GPU-00000001", lost},
		{"another job's is lost", "FAKE_NVML_LOST=0", "GPU-00000001", known},
	} {
		cmd := lister(clustertest.NVMLDouble(t), "1m", strings.Split("FAKE_NVML_GPUS=2;"+c.env, ";")...)
		cmd.Args = append(cmd.Args, c.entry)
		if got := list(t, cmd); got.Error != "" || got.Devices[0].State != c.want {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestOldDriverLacksFunctions(t *testing.T) {
	got := list(t, lister(clustertest.NVMLDouble(t, "-DOLD_DRIVER"), "1m", "FAKE_NVML_GPUS=1", "FAKE_NVML_CPUS=0"))
	if diff := cmp.Diff(answer{Devices: []Device{whole(0)}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCorruptLibraryIsNoGPU(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "libnvidia-ml.so.1"), []byte("corrupt"), 0o644); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(answer{}, list(t, lister(dir, "1m"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoLibraryStartsNoProbe(t *testing.T) {
	if t.Setenv("LD_LIBRARY_PATH", ""); mayHaveLibrary() {
		t.Skip("this machine has NVIDIA's software")
	}
	// With no time allowed, any probe would end in an error.
	if diff := cmp.Diff(answer{}, list(t, lister(t.TempDir(), "0s"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHungDriver(t *testing.T) {
	got := list(t, lister(clustertest.NVMLDouble(t), "100ms", "FAKE_NVML_INIT=hang"))
	if want := "did not answer within 100ms; " + cure; !strings.Contains(got.Error, want) {
		t.Errorf("got error %q, want %q", got.Error, want)
	}
}

func TestHungProbeHoldsNothingAndDiesWithItsParent(t *testing.T) {
	dir := t.TempDir()
	held, err := os.Create(filepath.Join(dir, "held"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = held.Close() }()
	log := filepath.Join(dir, "log")
	cmd := lister(clustertest.NVMLDouble(t), "1h", "FAKE_NVML_INIT=hang", "FAKE_NVML_LOG="+log)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = held, held, held, []*os.File{held}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	defer kill()

	var probe string
	clustertest.Await(t, "the probe to reach the driver", func() bool {
		pid, _ := os.ReadFile(log)
		probe = "/proc/" + strings.TrimSpace(string(pid))
		return len(pid) > 0
	})
	descriptors, _ := filepath.Glob(probe + "/fd/*")
	if len(descriptors) < 3 {
		t.Fatalf("the probe's descriptors are %q", descriptors)
	}
	for _, fd := range descriptors {
		if target, _ := os.Readlink(fd); target == held.Name() {
			t.Errorf("the probe holds its parent's file as %s", fd)
		}
	}
	kill()
	clustertest.Await(t, "the probe to die", func() bool {
		cmdline, _ := os.ReadFile(probe + "/cmdline")
		return len(cmdline) == 0
	})
}
