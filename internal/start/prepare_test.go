package start

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestScriptThatDoesNotAnswerIsSkipped(t *testing.T) {
	const text = "import mpi4py\n"
	file, err := os.Create(filepath.Join(t.TempDir(), "train.py"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if _, err := file.WriteString(text); err != nil {
		t.Fatal(err)
	}
	lease := func(kind int) {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, kind); err != nil {
			t.Fatal(err)
		}
	}

	lease(unix.F_WRLCK) // any other open now blocks, as on a file server that is down
	if got := readScript(file.Name(), 10*time.Millisecond); got != "" {
		t.Errorf("read %q from a file that cannot be opened", got)
	}
	lease(unix.F_UNLCK)
	if got := readScript(file.Name(), time.Minute); got != text {
		t.Errorf("got %q, want %q", got, text)
	}
}
