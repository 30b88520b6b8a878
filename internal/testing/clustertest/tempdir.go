// Temporary directories that go away even if the test binary is killed: a
// small process waits for its pipe from that binary to close, then removes them.

package clustertest

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

type tempDir struct {
	path     string
	remover  *exec.Cmd
	lifeline io.Closer
}

func newTempDir() (*tempDir, error) {
	path, err := readableTempDir("")
	if err != nil {
		return nil, err
	}
	// The second try is for files written by processes that were still dying.
	remover := exec.Command("sh", "-c", `read -r _; rm -rf "$1" || { sleep 2; rm -rf "$1"; }`, "sh", path)
	remover.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of Ctrl-C's reach
	lifeline, err := remover.StdinPipe()
	if err == nil {
		err = remover.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &tempDir{path, remover, lifeline}, nil
}

func (d *tempDir) remove() error {
	return errors.Join(d.lifeline.Close(), d.remover.Wait())
}

// readableTempDir keeps the name short, since socket paths below it are
// limited to 107 bytes.
func readableTempDir(parent string) (string, error) {
	path, err := os.MkdirTemp(parent, "rankshim-t")
	if err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o755)
}
