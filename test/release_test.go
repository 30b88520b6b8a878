//go:build release

// Checks of the files in dist/, and of the ways to install. scripts/release
// runs them once it has built those files.

package test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func releaseFile(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(clustertest.Path(t, "dist/"+pattern))
	if len(files) != 1 {
		t.Fatalf("want one dist/%s, got %q; run scripts/release", pattern, files)
	}
	return files[0]
}

func openELF(t *testing.T, path string) *elf.File {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func wantOldGlibcSuffices(t *testing.T, file *elf.File) {
	t.Helper()
	symbols, err := file.ImportedSymbols()
	if err != nil || len(symbols) == 0 {
		t.Fatalf("no imported symbols: %v", err)
	}
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); symbol.Version != "" && (err != nil || minor > 28) {
			t.Errorf("%s needs %s, which glibc 2.28 lacks", symbol.Name, symbol.Version)
		}
	}
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		if paths, err := file.DynString(tag); err != nil || len(paths) > 0 {
			t.Errorf("%v is %q (%v)", tag, paths, err)
		}
	}
	// manylinux allows few libraries, and NVML must not be needed to start.
	libraries, err := file.ImportedLibraries()
	glibc := []string{"libc.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2", "ld-linux-aarch64.so.1"}
	if err != nil || slices.ContainsFunc(libraries, func(name string) bool { return !slices.Contains(glibc, name) }) {
		t.Errorf("want glibc's libraries alone, got %q (%v)", libraries, err)
	}
}

func TestReleaseStartsOnOldSystems(t *testing.T) {
	wantOldGlibcSuffices(t, openELF(t, releaseFile(t, "rankshim_*_linux_amd64")))
	// The release's own glibc 2.28 loads it, which also shows that it binds lazily.
	lib := clustertest.Tool("sysroot", "x86_64-conda-linux-gnu/sysroot/lib64")
	mustShell(t, "", `"$1/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$1" "$2" --version`,
		lib, releaseFile(t, "rankshim_*_linux_amd64"))
}

func TestReleaseStaticBuilds(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		file := openELF(t, releaseFile(t, "rankshim-static_*_linux_"+arch))
		dynamic := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if file.Machine != machine || dynamic {
			t.Errorf("%s: built for %v, dynamic %t", arch, file.Machine, dynamic)
		}
	}
}

func TestReleaseVersionNamesTheBuild(t *testing.T) {
	var lines []string
	for _, pattern := range []string{"rankshim_*_linux_amd64", "rankshim-static_*_linux_amd64"} {
		file := releaseFile(t, pattern)
		line := mustShell(t, "", `"$1" --version`, file)
		if version := strings.Split(filepath.Base(file), "_")[1]; !strings.Contains(line, version) {
			t.Errorf("%s says %q", file, line)
		}
		lines = append(lines, line)
	}
	if lines[0] == lines[1] {
		t.Errorf("both builds say %q", lines[0])
	}
}

func TestReleaseChecksums(t *testing.T) {
	verified := mustShell(t, clustertest.Path(t, "dist"), "sha256sum --check SHA256SUMS")
	files, _ := filepath.Glob(clustertest.Path(t, "dist/rankshim*"))
	if len(files) != 7 || strings.Count(verified, ": OK\n") != 7 {
		t.Errorf("want seven files, each with its sum; got %q and\n%s", files, verified)
	}
}

func TestReleasePackageContents(t *testing.T) {
	common := []string{"/usr/bin/rankshim", "/usr/share/bash-completion/completions/rankshim", "/usr/share/man/man1/rankshim.1.gz"}
	for _, p := range []struct{ pattern, tool, list, zsh string }{
		{"*.deb", "dpkg-deb", `dpkg-deb --fsys-tarfile "$1" | tar -t | sed '\,/$,d; s/^\.//'`, "vendor-completions"},
		{"*.rpm", "rpm", `rpm --query --list --package "$1"`, "site-functions"},
	} {
		t.Run(p.tool, func(t *testing.T) {
			if _, err := exec.LookPath(p.tool); err != nil && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			got := strings.Fields(mustShell(t, "", p.list+" | sort", releaseFile(t, p.pattern)))
			if want := append(common, "/usr/share/zsh/"+p.zsh+"/_rankshim"); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestReleaseInstalled(t *testing.T) {
	c := clustertest.New(t, clustertest.Options{})
	t.Run("package", func(t *testing.T) {
		mustShell(t, c.Dir, `dpkg-deb --extract "$1" package
			bash -n package/usr/share/bash-completion/completions/rankshim
			zsh -n package/usr/share/zsh/vendor-completions/_rankshim`, releaseFile(t, "*.deb"))
		if page := mustShell(t, c.Dir, "man --manpath=package/usr/share/man rankshim"); !strings.Contains(page, "--timeout") {
			t.Errorf("the man page lacks the flags:\n%s", page)
		}
		wantJobAsOrdinaryUser(t, c, filepath.Join(c.Dir, "package/usr/bin"))
	})
	t.Run("go install from a clone", func(t *testing.T) {
		bin := filepath.Join(c.Dir, "gobin")
		mustShell(t, t.TempDir(), `git clone --quiet "file://$1" . && GOBIN=$2 go install ./cmd/rankshim`, clustertest.Path(t, ""), bin)
		wantJobAsOrdinaryUser(t, c, bin)
	})
}

func TestReleaseWheelForX86(t *testing.T) {
	clustertest.Need(t, clustertest.Python312, clustertest.Readers)
	c := clustertest.New(t, clustertest.Options{})
	binary := releaseFile(t, "rankshim_*_linux_amd64")
	// Being the same file, it passes the checks of that one.
	mustShell(t, c.Dir, `PATH=$1; "$2" -m venv env; env/bin/pip install --no-index "$3"; cmp env/bin/rankshim "$4"`,
		pathWithout(t, "go", "gcc"), clustertest.Tool(clustertest.Python312, "bin/python"),
		releaseFile(t, "rankshim-*-py3-none-manylinux_2_28_x86_64.whl"), binary)
	wantInstalled(t, filepath.Join(c.Dir, "env"), strings.Split(filepath.Base(binary), "_")[1])
	wantMainJob(t, c, filepath.Join(c.Dir, "env/bin"))
}

func TestReleaseWheelForArm(t *testing.T) {
	clustertest.Need(t, clustertest.Python312, clustertest.SysrootArm64)
	dir, tools := t.TempDir(), clustertest.Tool(clustertest.SysrootArm64, "")
	mustShell(t, dir, `"$1" -m pip install --no-index --platform manylinux_2_28_aarch64 --only-binary :all: --target env "$2"
		"$3/bin/aarch64-conda-linux-gnu-gcc" -shared -fPIC -o libnvidia-ml.so.1 "$4"`,
		clustertest.Tool(clustertest.Python312, "bin/python"), releaseFile(t, "rankshim-*-py3-none-manylinux_2_28_aarch64.whl"),
		tools, clustertest.Path(t, "internal/sys/gpu/testdata/nvml.c"))
	if files := mustShell(t, dir, `find env -type f ! -path '*.dist-info/*'`); files != "env/bin/rankshim\n" {
		t.Errorf("want bin/rankshim alone, got\n%s", files)
	}
	binary := filepath.Join(dir, "env/bin/rankshim")
	wantOldGlibcSuffices(t, openELF(t, binary))
	// Under emulation, with glibc 2.28. There rankshim cannot run itself, so the test starts its probe.
	output := mustShell(t, dir, `export QEMU_LD_PREFIX=$1/aarch64-conda-linux-gnu/sysroot
		"$1/bin/qemu-execve-aarch64" "$2" --version
		FAKE_NVML_GPUS=2 LD_LIBRARY_PATH=$PWD "$1/bin/qemu-execve-aarch64" -0 "$3" "$2"`, tools, binary, gpu.HelperName)
	wantMatch(t, output, `(?s)linux/arm64, with NVML.*GPU-00000000-.*GPU-00000001-`)
}

// These ask the package index for the build's requirements, as a user's installation does.
func TestReleaseFromGitURL(t *testing.T) {
	clustertest.Need(t, clustertest.Python39, clustertest.UV, clustertest.Readers)
	c := clustertest.New(t, clustertest.Options{})
	clone := t.TempDir()
	mustShell(t, clone, `git clone --quiet --no-tags "file://$1" . && git checkout --quiet -B main && git tag v1.2.0-rc1`, clustertest.Path(t, ""))
	for _, test := range []struct{ name, script, env, bin string }{
		{"pip", `"$python" -m venv env; env/bin/pip install --no-cache-dir "$url"`, "env", "env/bin"},
		{"uv", `UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=$PWD/bin "$uv" tool install --no-cache --python "$python" "$url"`, "tools/rankshim", "bin"},
	} {
		t.Run(test.name, func(t *testing.T) {
			mustShell(t, c.Dir, `unset CGO_ENABLED; PATH=$1 python=$2 uv=$3 url=git+file://$4; `+test.script, pathWithout(t, "go"),
				clustertest.Tool(clustertest.Python39, "bin/python"), clustertest.Tool(clustertest.UV, "bin/uv"), clone)
			wantInstalled(t, filepath.Join(c.Dir, test.env), "1.2.0rc1")
			wantMainJob(t, c, filepath.Join(c.Dir, test.bin))
		})
	}
}

// The source is an sdist, which shows as well that it holds all that a build needs.
func TestReleaseBuildsWithoutCompiler(t *testing.T) {
	clustertest.Need(t, clustertest.Wheel)
	sdists := t.TempDir()
	mustShell(t, clustertest.Path(t, ""), `RANKSHIM_WHEEL_VERSION=1.2.0 "$1" build --target sdist --directory "$2"`,
		clustertest.Tool(clustertest.Wheel, "bin/hatchling"), sdists)
	for _, test := range []struct {
		name, devices, cgo string
		warns              bool
	}{
		{"with no GPU", "", "", true},
		{"by choice on a GPU node", "nvidiactl", "0", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			output, err := buildWithoutCompiler(t, dir, sdists+"/rankshim-1.2.0.tar.gz", test.devices, "CGO_ENABLED="+test.cgo)
			if err != nil || strings.Contains(output, "this build has no NVML") != test.warns {
				t.Fatalf("want a build, with a warning: %t; got %v\n%s", test.warns, err, output)
			}
			wantMatch(t, mustShell(t, dir, `"$1" -m pip install --quiet --no-index --target env ./*.whl; env/bin/rankshim --version`,
				clustertest.Tool(clustertest.Wheel, "bin/python")), `rankshim 1\.2\.0 \(.*without NVML`)
		})
	}
}

// wantJobAsOrdinaryUser runs mpirun as nobody, who can write to neither the
// home nor the working directory. Slurm starts mpirun's daemons, since the
// cluster's remote shell is for root alone.
func wantJobAsOrdinaryUser(t *testing.T, c *clustertest.Cluster, bin string) {
	t.Helper()
	r := c.Run(t, clustertest.Login, `mkdir -p -m 555 readonly && cd readonly &&
		HOME=$PWD USER=nobody LOGNAME=nobody PATH=`+bin+`:/usr/bin:/bin setpriv --reuid=65534 --regid=65534 --clear-groups \
		salloc -N2 --ntasks-per-node=1 `+c.Mpirun(t, clustertest.OpenMPI4)+` rankshim --LR=0.1 -- \
		sh -c 'test ! -w . && test ! -w "$HOME" && echo "rank=$RANK $WORLD_SIZE $MASTER_ADDR $HOSTNAME $LR uid=$(id -u)"'`)
	want := []string{"rank=0 2 node1 node1 0.1 uid=65534", "rank=1 2 node1 node2 0.1 uid=65534"}
	if r.Status != 0 || !slices.Equal(rankLines(r), want) {
		t.Errorf("want %q, got %s", want, r)
	}
}
