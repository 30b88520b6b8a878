//go:build release

// Checks of the files in dist/, and of the two ways to install. scripts/release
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

func releaseELF(t *testing.T, pattern string) *elf.File {
	t.Helper()
	file, err := elf.Open(releaseFile(t, pattern))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// releaseShell runs a script outside any cluster and returns its output.
func releaseShell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", script, args, err, output)
	}
	return string(output)
}

func TestReleaseStartsOnOldSystems(t *testing.T) {
	file := releaseELF(t, "rankshim_*_linux_amd64")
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
	// The release's own glibc 2.28 loads it, which also shows that it binds lazily.
	lib := clustertest.Tool("sysroot", "x86_64-conda-linux-gnu/sysroot/lib64")
	releaseShell(t, "", `"$1/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$1" "$2" --version`,
		lib, releaseFile(t, "rankshim_*_linux_amd64"))
}

func TestReleaseStaticBuilds(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		file := releaseELF(t, "rankshim-static_*_linux_"+arch)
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
		line := releaseShell(t, "", `"$1" --version`, file)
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
	verified := releaseShell(t, clustertest.Path(t, "dist"), "sha256sum --check SHA256SUMS")
	files, _ := filepath.Glob(clustertest.Path(t, "dist/rankshim*"))
	if len(files) != 5 || strings.Count(verified, ": OK\n") != 5 {
		t.Errorf("want five files, each with its sum; got %q and\n%s", files, verified)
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
			got := strings.Fields(releaseShell(t, "", p.list+" | sort", releaseFile(t, p.pattern)))
			if want := append(common, "/usr/share/zsh/"+p.zsh+"/_rankshim"); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestReleaseInstalled(t *testing.T) {
	c := clustertest.New(t, clustertest.Options{})
	t.Run("package", func(t *testing.T) {
		releaseShell(t, c.Dir, `dpkg-deb --extract "$1" package
			bash -n package/usr/share/bash-completion/completions/rankshim
			zsh -n package/usr/share/zsh/vendor-completions/_rankshim`, releaseFile(t, "*.deb"))
		if page := releaseShell(t, c.Dir, "man --manpath=package/usr/share/man rankshim"); !strings.Contains(page, "--timeout") {
			t.Errorf("the man page lacks the flags:\n%s", page)
		}
		wantJobAsOrdinaryUser(t, c, filepath.Join(c.Dir, "package/usr/bin"))
	})
	t.Run("go install from a clone", func(t *testing.T) {
		bin := filepath.Join(c.Dir, "gobin")
		releaseShell(t, t.TempDir(), `git clone --quiet "file://$1" . && GOBIN=$2 go install ./cmd/rankshim`, clustertest.Path(t, ""), bin)
		wantJobAsOrdinaryUser(t, c, bin)
	})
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
