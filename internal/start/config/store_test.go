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
			if got, _ := os.ReadFile(result.Path()); err != nil || string(got) != string(result.Content) {
				t.Errorf("read %q after Write gave %v", got, err)
			}
		})
	}
	ranks.Wait()

	dir := filepath.Dir(result.mirror)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || filepath.Dir(dir) != temp || filepath.Base(result.Path()) != "run.yml" {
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
	if got, _ := os.ReadFile(result.Path()); string(got) != string(result.Content) {
		t.Errorf("got %q", got)
	}
}

func TestDirectoryMustBePrivate(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	result := resolve(t, Request{File: save(t, "run.yaml", sample)})
	dir := filepath.Dir(result.mirror)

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
	must(t, os.WriteFile("base.yaml", nil, 0o644))
	dir := filepath.Dir(written(t, Request{File: file}).mirror)
	const month = 30 * 24 * time.Hour
	age := func(path string, age time.Duration) string {
		must(t, os.Chtimes(path, time.Now().Add(-age), time.Now().Add(-age)))
		return path
	}
	launch := func(text string) *Result {
		result := resolve(t, Request{File: file, Edits: keys(text)})
		must(t, result.Write())
		return result
	}
	add := func(name string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		return filepath.Join(dir, name)
	}
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }

	running, finished, theirs := launch("LR=5"), age(launch("LR=6").mirror, month), age(add("notes.yaml"), month)
	age(running.mirror, month)
	job := exec.Command("sleep", "600")
	job.Env = []string{"RANKSHIM_RESOLVED_CONFIG=" + running.Path()}
	must(t, job.Start())
	t.Cleanup(func() { _ = job.Process.Kill(); _ = job.Wait() })
	if launch("LR=1"); !exists(finished) {
		t.Error("one of few was removed")
	}

	for i := range keepFiles + 10 {
		age(add(digest(fmt.Append(nil, i))+".yaml"), time.Minute)
	}
	launch("LR=2")
	entries, _ := os.ReadDir(dir)
	if want := keepFiles + 10 + 5; !exists(running.Path()) || exists(finished) || len(entries) != want {
		t.Errorf("kept the running job's %v, the finished job's %v, and %d of %d", exists(running.Path()), exists(finished), len(entries), want)
	}
	if !exists(theirs) || !exists("base.yaml") {
		t.Error("a file that is not ours is gone")
	}
}

func TestTheCopyHasTheOriginalsNeighbours(t *testing.T) {
	save(t, "base.yaml", "up")
	must(t, os.MkdirAll("conf/group", 0o777))
	must(t, os.Symlink("conf/group", "link"))
	for name, text := range map[string]string{"conf/run.yaml": "a: 1\nuses: [named]\n", "conf/named.yaml": "named", "conf/group/x.yaml": "below"} {
		must(t, os.WriteFile(name, []byte(text), 0o644))
	}
	check := func(dir, arg string, want map[string]string) {
		t.Helper()
		result := written(t, Request{Args: []string{arg}, Edits: keys("a=2"), Dir: dir})
		for name, text := range want {
			if got, err := os.ReadFile(filepath.Dir(result.Replaced[arg]) + "/" + name); string(got) != text {
				t.Errorf("%s beside the copy of %s: got %q, %v", name, arg, got, err)
			}
		}
	}
	all := map[string]string{"run.yaml": "a: 2\nuses:\n  - named\n", "named.yaml": "named", "group/x.yaml": "below", "../base.yaml": "up"}
	check("", "conf/run.yaml", all)
	check("", "link/../run.yaml", all)
	check("conf", "conf/run.yaml", all)
	for i := range crowded {
		must(t, os.WriteFile(fmt.Sprint("conf/slurm-", i, ".out"), []byte("log"), 0o644))
	}
	check("", "conf/run.yaml", map[string]string{"named.yaml": "named", "slurm-0.out": ""})
	if got, _ := os.ReadFile("conf/run.yaml"); string(got) != "a: 1\nuses: [named]\n" {
		t.Errorf("the user's file became %q", got)
	}
}

func TestChosenDirectoryIsMadeAndNeverPruned(t *testing.T) {
	file := save(t, "run.yaml", sample)
	first := written(t, Request{File: file, Dir: "a/b"}).Path()
	if want, _ := filepath.Abs("a/b"); filepath.Dir(first) != want {
		t.Errorf("%s is not in %s", first, want)
	}
	must(t, os.Chtimes(first, time.Unix(1, 0), time.Unix(1, 0)))
	written(t, Request{File: file, Dir: "a/b", Edits: keys("LR=2")})
	if entries, _ := os.ReadDir("a/b"); len(entries) != 2 {
		t.Errorf("left %v", entries)
	}
	wantError(t, resolve(t, Request{File: file, Dir: file}).Write(), "give --resolved-dir a directory")
}
