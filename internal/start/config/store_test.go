package config

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestManyRanksWriteOnePrivateFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	file := save(t, "run.yml", sample)
	result := resolve(t, Request{File: file, Edits: keys("LR=1")})
	if entries, _ := os.ReadDir(temp); len(entries) != 0 {
		t.Errorf("Resolve wrote %v", entries)
	}
	var ranks sync.WaitGroup
	for range 32 {
		ranks.Go(func() {
			err := result.Write()
			if got, _ := os.ReadFile(result.Path()); err != nil || string(got) != string(result.content) {
				t.Errorf("read %q after Write gave %v", got, err)
			}
		})
	}
	ranks.Wait()

	dir := filepath.Dir(result.Path())
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || filepath.Dir(dir) != temp || filepath.Ext(result.Path()) != ".yml" {
		t.Errorf("%s is among %v", result.Path(), entries)
	}
	for path, want := range map[string]os.FileMode{dir: 0o700, result.Path(): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %o", path, info, err, want)
		}
	}
	if got, _ := os.ReadFile(file); string(got) != sample {
		t.Errorf("the user's file became %q", got)
	}
}

func TestWriteRepairsADamagedFile(t *testing.T) {
	result := written(t, Request{File: save(t, "run.yaml", sample)})
	must(t, os.Truncate(result.Path(), 3))
	must(t, result.Write())
	if got, _ := os.ReadFile(result.Path()); string(got) != string(result.content) {
		t.Errorf("got %q", got)
	}
}

func TestDirectoryMustBePrivate(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	result := resolve(t, Request{File: save(t, "run.yaml", sample)})
	dir := filepath.Dir(result.Path())

	must(t, os.Symlink(t.TempDir(), dir))
	wantError(t, result.Write(), "is a link or a file, not a directory; set TMPDIR")
	must(t, os.Remove(dir))
	must(t, os.Mkdir(dir, 0o700))
	wantError(t, makePrivate(dir, os.Geteuid()+1), "belongs to another user")
	must(t, os.Chmod(dir, 0o777))
	wantError(t, result.Write(), "is open to other users")
}

func TestOldFilesGoUnlessAJobUsesThem(t *testing.T) {
	file := save(t, "run.yaml", sample)
	dir := filepath.Dir(written(t, Request{File: file}).Path())
	add := func(name string, age time.Duration, size int64) string {
		path, then := filepath.Join(dir, filepath.Base(storePath("", []byte(name), ".yaml"))), time.Now().Add(-age)
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Truncate(path, size))
		must(t, os.Chtimes(path, then, then))
		return path
	}
	launch := func(text string) { must(t, resolve(t, Request{File: file, Edits: keys(text)}).Write()) }
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }

	const month = 30 * 24 * time.Hour
	running, finished := add("running.yaml", month, 0), add("finished.yaml", month, 0)
	job := exec.Command("sleep", "600")
	job.Env = []string{"RANKSHIM_RESOLVED_CONFIG=" + running}
	must(t, job.Start())
	t.Cleanup(func() { _ = job.Process.Kill(); _ = job.Wait() })

	huge := add("huge.yaml", 2*month, keepBytes+1)
	theirs := filepath.Join(dir, "notes.yaml")
	must(t, os.Rename(add("theirs", 3*month, keepBytes+1), theirs))
	launch("LR=1")
	must(t, os.Remove(theirs)) // it is still there
	if !exists(finished) || exists(huge) {
		t.Errorf("with few files: kept the small one %v, the huge one %v", exists(finished), exists(huge))
	}

	for i := range keepFiles + 10 {
		add(fmt.Sprint(i, ".yaml"), time.Minute, 0)
	}
	launch("LR=2")
	entries, _ := os.ReadDir(dir)
	if want := keepFiles + 10 + 4; !exists(running) || exists(finished) || len(entries) != want {
		t.Errorf("kept the running job's %v, the finished job's %v, and %d of %d files", exists(running), exists(finished), len(entries), want)
	}
}

func TestChosenDirectoryIsMadeAndNeverPruned(t *testing.T) {
	file := save(t, "run.yaml", sample)
	first := written(t, Request{File: file, Dir: "a/b"}).Path()
	if want, _ := filepath.Abs("a/b"); filepath.Dir(first) != want {
		t.Errorf("%s is not in %s", first, want)
	}
	must(t, os.Truncate(first, keepBytes+1))
	must(t, os.Chtimes(first, time.Unix(1, 0), time.Unix(1, 0)))
	written(t, Request{File: file, Dir: "a/b", Edits: keys("LR=2")})
	if entries, _ := os.ReadDir("a/b"); len(entries) != 2 {
		t.Errorf("left %v", entries)
	}
	wantError(t, resolve(t, Request{File: file, Dir: file}).Write(), "give --resolved-dir a directory")
}
