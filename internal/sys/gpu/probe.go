//go:build linux && cgo

// Both ends of the probe. The child answers with one line of JSON. It may
// outlive SIGKILL inside the driver, so it holds none of the job's descriptors
// and nobody waits long for it.

package gpu

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// NVML says whether this build can ask the driver.
const NVML = true

const (
	cure = "check nvidia-smi on this node, or set CUDA_VISIBLE_DEVICES"

	// reapTime lets a killed probe be collected, so that the trainer does not
	// inherit a zombie.
	reapTime = 200 * time.Millisecond
)

type answer struct {
	Devices []Device
	Error   string
	Sick    bool
}

// probe starts no process on a node without the library.
func probe(timeout time.Duration, args ...string) ([]Device, error) {
	if !mayHaveLibrary() {
		return nil, nil
	}
	output, err := runProbe(timeout, args)
	if err != nil {
		return nil, err
	}
	// The library may have printed a banner before the answer.
	output = bytes.TrimSpace(output)
	var a answer
	if err := json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &a); err != nil {
		return nil, fmt.Errorf("the probe's answer is unreadable: %w", err)
	}
	if a.Sick {
		return nil, sick{errors.New(a.Error)}
	} else if a.Error != "" {
		return nil, errors.New(a.Error)
	}
	return a.Devices, nil
}

func runProbe(timeout time.Duration, args []string) ([]byte, error) {
	// Pdeathsig fires when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var output bytes.Buffer
	cmd := &exec.Cmd{
		Path:   "/proc/self/exe",
		Args:   append([]string{HelperName}, args...),
		Stdout: &output,
		// In its own group it misses the signals that a launcher sends the job.
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("the probe did not start: %w", err)
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case err := <-done:
		if err != nil {
			return nil, sick{fmt.Errorf("the probe died in the NVIDIA driver (%w)", err)}
		}
		return output.Bytes(), nil
	case <-time.After(timeout):
	}
	_ = cmd.Process.Kill() // fails only if it has just ended
	select {
	case <-done:
	case <-time.After(reapTime):
	}
	return nil, sick{fmt.Errorf("the NVIDIA driver did not answer within %v", timeout)}
}

// Helper is the child's whole job. It returns the exit status.
func Helper(out io.Writer) int {
	closeInherited()
	devices, err := queryDriver(len(os.Args) > 1)
	a := answer{Devices: devices}
	if err != nil {
		a.Error, a.Sick = err.Error(), !unsupported(err)
	}
	line, _ := json.Marshal(a) // nothing in an answer can fail to marshal
	if _, err := fmt.Fprintf(out, "\n%s\n", line); err != nil {
		return 1
	}
	return 0
}

// closeInherited closes what the launcher left open, such as PMI_FD. Go's own
// descriptors are told apart by being close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // we were started through /proc
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= 2 {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// mayHaveLibrary spares a node without NVIDIA's software the probe. A dlopen
// that fails would tell too, but searches a hundred paths first.
func mayHaveLibrary() bool {
	const library = "libnvidia-ml.so.1"
	signs := []string{"/dev/nvidiactl"}
	for _, dir := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		signs = append(signs, filepath.Join(dir, library))
	}
	for _, sign := range signs {
		if unix.Access(sign, unix.F_OK) == nil {
			return true
		}
	}
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	return bytes.Contains(cache, []byte(library))
}
