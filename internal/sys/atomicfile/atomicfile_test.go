package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyReplaceOverwritesAndNoDraftStays(t *testing.T) {
	dir := t.TempDir()
	file, latest := filepath.Join(dir, "file"), filepath.Join(dir, "latest")
	want := func(text string) {
		t.Helper()
		if got, err := os.ReadFile(latest); string(got) != text {
			t.Errorf("got %q and %v, want %q", got, err, text)
		}
	}
	if err := errors.Join(Create(file, []byte("first")), Symlink("other", latest), Symlink("file", latest)); err != nil {
		t.Fatal(err)
	}
	if err := Create(file, []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v, want %v", err, fs.ErrExist)
	}
	want("first")
	if err := Replace(file, []byte("third")); err != nil {
		t.Fatal(err)
	}
	want("third")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and %v, want a private file", info, err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("got %v, want the file and the link", entries)
	}
}
