// What tests need from the machine. A missing component skips the test, except
// under CI=true, where a silent skip would pass for a green run.

package clustertest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

// A Component is something that scripts/install-test-tools provides.
type Component string

// These come from the system.
const (
	Namespaces Component = "namespaces"
	Slurm      Component = "slurm"
	OpenMPI4   Component = "openmpi4"
	Nftables   Component = "nftables"
	GCC        Component = "gcc"
	Strace     Component = "strace"
)

// Slurm2411 is Debian 13's Slurm, unpacked under $RANKSHIM_TEST_TOOLS.
const Slurm2411 Component = "slurm2411"

// These are conda-forge environments under $RANKSHIM_TEST_TOOLS.
const (
	OpenMPI416 Component = "openmpi416" // with its bundled PMIx 3
	OpenMPI5   Component = "openmpi5"
	MPICH5     Component = "mpich5"
	MVAPICH4   Component = "mvapich4"
	Apptainer  Component = "apptainer"
	IntelMPI   Component = "impi"
	Torch      Component = "torch" // with Lightning, accelerate, PyYAML and submitit
	JAX        Component = "jax"
	TensorFlow Component = "tensorflow"

	UV           Component = "uv"
	SysrootArm64 Component = "sysroot_arm64" // a cross compiler, glibc 2.28 and qemu

	Python39           Component = "python39"
	Python310          Component = "python310"
	Python311          Component = "python311"
	Python312          Component = "python312"
	Python313          Component = "python313"
	Python314          Component = "python314"
	Python315          Component = "python315"
	PythonFreeThreaded Component = "python314t"
)

// These are virtual environments there, with packages from PyPI.
const (
	Paddle       Component = "paddle"
	Paddle26     Component = "paddle26" // the last release whose parameter servers work
	PaddleRec    Component = "paddlerec"
	MXNet        Component = "mxnet"
	DeepSpeed    Component = "deepspeed" // with transformers, over Torch
	Readers      Component = "readers"   // jsonargparse, OmegaConf, Hydra and HyperPyYAML, over Torch
	LLaMAFactory Component = "llamafactory"
	Wheel        Component = "wheel" // what pyproject.toml needs for a build
)

// These have PyTorch's CUDA build and NCCL, for the stand-in in test/testdata/cuda.
const (
	TorchCUDA211 Component = "torchcuda211" // with the old NCCL backend
	TorchCUDA216 Component = "torchcuda216" // with the new one
)

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Tool returns the path of a file in an environment, such as
// Tool(Torch, "bin/python").
func Tool(component Component, file string) string {
	return filepath.Join(cmp.Or(os.Getenv("RANKSHIM_TEST_TOOLS"), "/var/cache/rankshim-test"), string(component), file)
}

// secondVersions are of software that the tests have another version of.
var secondVersions = []Component{Slurm2411, OpenMPI416, TorchCUDA216}

// InTier returns those of the components that this tier tests.
func InTier(components ...Component) []Component {
	return slices.DeleteFunc(slices.Clone(components), func(c Component) bool { return slices.Contains(secondVersions, c) && !tier.All() })
}

// Need skips the test unless all the components are here, and in this tier. Under
// go test -short, only the C compiler is.
func Need(t testing.TB, components ...Component) {
	t.Helper()
	for _, component := range components {
		if component != GCC && testing.Short() {
			t.Skip("-short leaves out clusters and frameworks")
		}
		if slices.Contains(secondVersions, component) {
			tier.OnlyInAll(t)
		}
		if err := component.check(); err != nil {
			Lacks(t, err)
		}
	}
}

// Lacks skips the test, or under CI=true fails it.
func Lacks(t testing.TB, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	t.Skip(err)
}

func (c Component) check() error {
	for _, file := range c.files() {
		if !installed(file) {
			return fmt.Errorf("needs %s, but %s is missing; run scripts/install-test-tools as root", c, file)
		}
	}
	if c == Namespaces && !mayMakeNamespaces() {
		return fmt.Errorf("needs to create %s; run as root, outside any unprivileged container", c)
	}
	return nil
}

func (c Component) files() []string {
	switch c {
	case Namespaces:
		return []string{"bash", "ip", "nsenter", "unshare", "setsid"}
	case Slurm:
		return []string{"munged", "slurmctld", "slurmd", "srun"}
	case OpenMPI4:
		return []string{"mpirun.openmpi", "mpicc.openmpi"}
	case Nftables:
		return []string{"nft"}
	case GCC:
		return []string{"gcc"}
	case Strace:
		return []string{"strace"}
	default:
		return []string{Tool(c, ".installed")} // written once the installation is whole
	}
}

func installed(file string) bool {
	dirs := filepath.SplitList(systemPath)
	if filepath.IsAbs(file) {
		dirs = []string{""}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, file))
		return err == nil
	})
}

var mayMakeNamespaces = sync.OnceValue(func() bool {
	return exec.Command("unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "true").Run() == nil
})
