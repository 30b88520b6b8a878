// One process between samples: what it has loaded, and its interpreter.

package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/kernelfs"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	// A framework's mappings take 5 ms to list, so that is done ever less often.
	maxMapsPause = 30 * time.Second
	// A stack that is torn this often in a row is that of a thread that moves.
	tries = 3
)

type process struct {
	pid     int
	program program
	rank    string // in its environment
	libs    libraries
	python  *interpreter
	why     error // there is no interpreter

	mapsRead  time.Time
	mapsPause time.Duration
	mapsSize  uint64

	contained bool        // it has a pid namespace of its own
	tids      map[int]int // from there to ours

	main   stall.Thread // as last read
	others map[int]stall.Thread
}

func newProcess(s stat) *process {
	p := &process{pid: s.ID, program: s.program(),
		contained: len(kernelfs.Field(kernelfs.Read(kernelfs.Dir(s.ID)+"/status"), "NSpid")) > 1}
	if !s.forked() {
		p.rank = Identify(s.ID).Getenv("RANK")
	}
	return p
}

// refresh looks for what the process may have loaded since it was last seen.
func (p *process) refresh(s stat) {
	unchanged := !p.mapsRead.IsZero() && s.size() == p.mapsSize
	if unchanged || time.Since(p.mapsRead) < p.mapsPause || p.python != nil && p.libs.framework && p.libs.gpu {
		return
	}
	p.mapsRead, p.mapsSize = time.Now(), s.size()
	libs, err := readLibraries(s)
	if err != nil {
		p.why = err
		return
	}
	p.libs = libs
	if libs.framework {
		p.mapsPause = min(2*p.mapsPause+time.Second, maxMapsPause)
	}
	if p.python == nil {
		p.python, p.why = findInterpreter(memoryOf(p.pid), libs.images)
	}
}

func findInterpreter(m memory, images []uint64) (*interpreter, error) {
	for _, base := range images {
		// Yama lets anyone list a process's mappings, but not read them.
		if err := m([]span{{base, make(block, 1)}}); err != nil {
			return nil, err
		}
		py, err := openInterpreter(m, base)
		if !errors.Is(err, errNotPython) {
			return py, err
		}
	}
	return nil, errNotPython
}

// readMain adds the main thread's stack, or the reason that there is none, and
// returns the other threads.
func (p *process) readMain(out *stall.Process) (others []threadState) {
	out.GPU, out.Framework, out.Rank = p.libs.gpu, p.libs.framework, p.rank
	out.Main.Bytes = p.threadBytes(p.pid)
	err := p.why
	for try := 0; p.python != nil && try < tries; try++ {
		others, err = p.python.threads()
		last := len(others) - 1
		switch {
		case last < 0:
		case out.Main.State != "R" && hasNotRun(p.main, out.Main.Ran):
			out.Main.Stack, out.Main.Globals, out.Main.Handling = p.main.Stack, p.main.Globals, p.main.Handling
		default:
			out.Main.Stack, out.Main.Globals, err = p.python.stack(others[last], true)
			out.Main.Handling = p.python.handling(others[last])
		}
		if err == nil {
			p.main = out.Main
			return others[:max(last, 0)]
		}
	}
	switch {
	case out.Main.State == "Z":
		out.NoStacks = "it has exited"
	case errors.Is(err, fs.ErrPermission):
		out.NoStacks = "reading its memory is not permitted (see kernel.yama.ptrace_scope)"
	default:
		out.NoStacks = err.Error()
	}
	return nil
}

// threadBytes matters only beside a GPU, where a process's own count includes its libraries' chatter.
func (p *process) threadBytes(tid int) uint64 {
	if !p.libs.gpu {
		return 0
	}
	io := kernelfs.Read(taskDir(p.pid, tid) + "/io")
	return lastNumber(io, "rchar") + lastNumber(io, "wchar")
}

// readOthers leaves out threads that run no Python. One that moves too fast to be read has no stack.
func (p *process) readOthers(states []threadState) (threads []stall.Thread) {
	earlier := p.others
	p.others = map[int]stall.Thread{}
	frames := 0
	for _, state := range slices.Backward(states) {
		if state.frame == 0 {
			continue
		}
		tid := p.ourID(state.id)
		t := earlier[tid]
		if !hasNotRun(t, timeRun(taskDir(p.pid, tid))) {
			t = stall.Thread{}
			if s, ok := readStat(taskDir(p.pid, tid)); ok {
				t = readThread(p.pid, s)
			}
			t.Bytes = p.threadBytes(tid)
			if frames < maxThreadFrames {
				t.Stack, _, _ = p.python.stack(state, false)
			}
		}
		frames += len(t.Stack)
		threads, p.others[tid] = append(threads, t), t
	}
	return threads
}

// hasNotRun reports whether what was read of a thread still holds.
func hasNotRun(t stall.Thread, ran time.Duration) bool {
	return ran != 0 && ran == t.Ran && t.State != "R"
}

// ourID translates the id that a thread knows itself by, which differs in a container.
func (p *process) ourID(id int) int {
	if id == 0 || !p.contained {
		return id
	}
	if _, known := p.tids[id]; !known {
		p.tids = map[int]int{id: 0}
		for _, tid := range numbered(kernelfs.Dir(p.pid) + "/task") {
			p.tids[int(lastNumber(kernelfs.Read(taskDir(p.pid, tid)+"/status"), "NSpid"))] = tid
		}
	}
	return p.tids[id]
}

// libraries is what a process has mapped.
type libraries struct {
	images    []uint64 // where Python may be: the program, then libpython
	framework bool
	gpu       bool
}

func readLibraries(s stat) (libs libraries, err error) {
	file, err := os.Open(kernelfs.Dir(s.ID) + "/maps")
	if err != nil {
		return libs, err
	}
	defer func() { _ = file.Close() }()
	libs.images = []uint64{0}
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		// 55d0c8a00000-55d0c8b01000 r--p 00000000 fe:00 1234  /usr/bin/python3.11
		if !bytes.Contains(lines.Bytes(), []byte("p 00000000 ")) || !bytes.Contains(lines.Bytes(), []byte(" /")) {
			continue
		}
		start, rest, _ := strings.Cut(lines.Text(), "-")
		base, _ := strconv.ParseUint(start, 16, 64)
		if base <= s.program().code { // the last such is the program
			libs.images[0] = base
		}
		if strings.HasPrefix(path.Base(rest), "libpython3") && len(libs.images) < 4 {
			libs.images = append(libs.images, base)
		}
		libs.framework = libs.framework || words.ContainsAny(rest, "/libtorch", "/jaxlib/", "/libtensorflow", "/libpaddle", "/libmxnet")
		libs.gpu = libs.gpu || words.ContainsAny(rest, "/libcuda.so", "/libamdhip64.so")
	}
	return libs, lines.Err()
}
