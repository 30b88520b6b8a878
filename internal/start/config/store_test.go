package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saveAll(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o777))
		must(t, os.WriteFile(name, []byte(text), 0o644))
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != want {
		t.Errorf("%s has %v; want %d entries", dir, entries, want)
	}
}

func TestManyRanksWriteOnePrivateCopyBesideTheOriginal(t *testing.T) {
	saveAll(t, map[string]string{"exp/run.yml": "a: 1\n"})
	t.Setenv("TMPDIR", t.TempDir())
	const arg = "--config=exp/run.yml"
	result := resolve(t, Request{Args: []string{arg}, Edits: keys("a=2")})
	named, err := result.Deliver(Delivery{Part: Name})
	must(t, err)
	_, err = result.Deliver(Delivery{Part: Try})
	must(t, err)
	wantEntries(t, "exp", 1)

	var ranks sync.WaitGroup
	for rank := range 32 {
		ranks.Go(func() {
			got, err := result.Deliver(Delivery{Part: []Part{Write, Await}[rank%2]})
			if err != nil || got.Path != named.Path {
				t.Errorf("got %+v, %v", got, err)
			}
			wantFile(t, named.Path, "a: 2\n")
		})
	}
	ranks.Wait()
	if !regexp.MustCompile(`^--config=exp/run\.rankshim-[0-9a-f]{12}\.yml$`).MatchString(named.Replaced[arg]) || !IsCopy(named.Path) {
		t.Errorf("the argument became %s", named.Replaced[arg])
	}
	if info, err := os.Stat(named.Path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the copy is not private: %v, %v", info, err)
	}
	wantEntries(t, "exp", 2)
	wantEntries(t, os.TempDir(), 0)
	wantFile(t, "exp/run.yml", "a: 1\n")
}

func TestACopyThatSomebodyChangedIsKept(t *testing.T) {
	req := Request{Args: []string{save(t, "run.yaml", "a: 1\n")}, Edits: keys("a=2")}
	first := written(t, req).Path
	must(t, os.WriteFile(first, []byte("a: 3\n"), 0o600))
	second := written(t, req).Path
	wantFile(t, first, "a: 3\n")
	wantFile(t, second, "a: 2\n")
	if third := written(t, req).Path; third != second {
		t.Errorf("an equal launch got %s, not %s", third, second)
	}
}

func TestADamagedCopyInTheMirrorIsRepaired(t *testing.T) {
	result := written(t, Request{File: save(t, "run.yaml", sample)})
	must(t, os.Truncate(result.Path, 3))
	_, err := result.Deliver(Delivery{Part: Write})
	must(t, err)
	wantFile(t, result.Path, sample)
}

func TestTheMirrorMustBePrivate(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	result := resolve(t, Request{File: save(t, "run.yaml", sample)})
	try := func() error { _, err := result.Deliver(Delivery{Part: Try}); return err }
	dir := filepath.Join(os.TempDir(), ownPrefix())

	must(t, os.Symlink(t.TempDir(), dir))
	wantError(t, try(), "is a link or a file, not a directory; set TMPDIR")
	must(t, os.Remove(dir))
	must(t, os.Mkdir(dir, 0o700))
	wantError(t, makePrivate(dir, os.Geteuid()+1), "belongs to another user")
	must(t, os.Chmod(dir, 0o777))
	wantError(t, try(), "is open to other users")
}

func TestTheMirrorHasTheOriginalsNeighbours(t *testing.T) {
	files := map[string]string{"base.yaml": "up", "conf/run.yaml": "a: 1\nuses: ../base\n", "conf/group/x.yaml": "below"}
	for i := range crowded {
		files[fmt.Sprint("slurm-", i, ".out")], files[fmt.Sprint("conf/step", i, ".pt")] = "log", "saved"
	}
	saveAll(t, files)
	must(t, os.Symlink("conf/group", "link"))
	for _, path := range []string{
		written(t, Request{File: "conf/run.yaml", Edits: keys("a=2")}).Path,
		written(t, Request{File: "link/../run.yaml", Edits: keys("a=2")}).Path,
		written(t, Request{Args: []string{"conf/run.yaml"}, Edits: keys("a=2"), Dir: "out"}).Replaced["conf/run.yaml"],
	} {
		for name, text := range map[string]string{
			"run.yaml": "a: 2\nuses: ../base\n", "group/x.yaml": "below", "step7.pt": "saved", "../base.yaml": "up", "../slurm-0.out": "",
		} {
			wantFile(t, filepath.Dir(path)+"/"+name, text)
		}
	}
	wantFile(t, "conf/run.yaml", files["conf/run.yaml"])
}

func TestAFolderThatLeadsToTheCopy(t *testing.T) {
	saveAll(t, map[string]string{"conf/run.yaml": "a: 1\n"})
	t.Setenv("TMPDIR", t.TempDir())
	for _, dir := range []string{"", "conf"} {
		got, err := resolve(t, Request{Args: []string{"conf/run.yaml"}, Edits: keys("a=2"), Dir: dir}).Deliver(Delivery{Part: Write, ByFolder: true})
		must(t, err)
		wantFile(t, filepath.Dir(got.Path)+"/run.yaml", "a: 2\n")
		wantFile(t, got.Replaced["conf/run.yaml"], "a: 2\n")
	}
}

func TestAChosenDirectoryIsMade(t *testing.T) {
	file := save(t, "run.yaml", sample)
	first := written(t, Request{File: file, Dir: "a/b"}).Path
	if want, _ := filepath.Abs("a/b"); filepath.Dir(first) != want {
		t.Errorf("%s is not in %s", first, want)
	}
	written(t, Request{File: file, Dir: "a/b", Edits: keys("LR=2")})
	wantEntries(t, "a/b", 2)
	_, err := resolve(t, Request{File: file, Dir: file}).Deliver(Delivery{Part: Try})
	wantError(t, err, "give --resolved-dir a directory")
}
