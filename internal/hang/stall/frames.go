// What a Python stack says: whose code it is, and what it waits for.

package stall

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// waits lists the library code that blocks. The first match counts. An entry
// with no Wait is passed through on the way into another.
var waits = [...]struct {
	path, function string
	wait           Wait
}{
	{"/torch/distributed/distributed_c10d.py", "", Collective},
	{"/torch/distributed/rendezvous.py", "", Collective},
	{"/torch/distributed/utils.py", "_verify_param_shape_across_processes", Collective},
	{"/torch/distributed/utils.py", "_sync_params_and_buffers", Collective},
	{"/torch/distributed/_functional_collectives.py", "", Collective},
	{"/torch/distributed/c10d_logger.py", "", ""},
	{"/torch/_ops.py", "", ""},
	{"/torch/distributed/fsdp/", "", Device},
	{"/torch/distributed/pipelining/", "", Device},
	{"/torch/nn/parallel/distributed.py", "", Device},
	{"/torch/autograd/graph.py", "", Device},
	{"/torch/autograd/__init__.py", "", Device},
	{"/torch/cuda/", "", Device},
	{"/torch/accelerator/", "", Device},
	{"/torch/utils/data/dataloader.py", "_get_data", Loader},
	{"/torch/utils/data/dataloader.py", "_try_get_data", Loader},

	{"/jax/_src/distributed.py", "", Collective},
	{"/jax/experimental/multihost_utils.py", "", Collective},
	{"/jax/_src/interpreters/pxla.py", "__call__", Device},
	{"/jax/_src/array.py", "", Device},
	{"/jax/_src/api.py", "block_until_ready", Device},
	{"/jax/_src/api.py", "try_to_block", Device},
	{"/jax/_src/dispatch.py", "", Device},
	{"/jax/_src/pjit.py", "", Device},
	{"/jax/_src/tree", "", ""},
	{"/jax/_src/profiler.py", "", ""},
	{"/jax/_src/traceback_util.py", "", ""},

	{"/filelock/", "", System}, // these count their tries
	{"/huggingface_hub/utils/", "WeakFileLock", System},

	{"/threading.py", "_shutdown", Exit},
	{"/threading.py", "", Threads},
	{"/queue.py", "", Threads},
	{"/concurrent/futures/", "", Threads},
	{"/subprocess.py", "", Child},
	{"/multiprocessing/", "", Child},
	{"/selectors.py", "", ""},
	{"/logging/", "", ""},
	{"/contextlib.py", "", ""},
	{"/pathlib", "", ""},
	{"<frozen ", "", ""},
}

// launchers lists the loops in which a launcher only watches the ranks that it has started.
var launchers = [...]struct{ path, function string }{
	{"/torch/multiprocessing/spawn.py", "join"},
	{"/torch/distributed/elastic/agent/", "_invoke_run"},
	{"/deepspeed/launcher/", "main"},
}

// frameworkPaths tell PyTorch's and JAX's files wherever they are, as in a build from source.
// "/torch/" alone could be the user's own folder.
var frameworkPaths = []string{
	"/torch/_", "/torch/accelerator/", "/torch/amp/", "/torch/autograd/", "/torch/cuda/", "/torch/distributed/",
	"/torch/functional.py", "/torch/multiprocessing/", "/torch/nn/", "/torch/optim/", "/torch/serialization.py", "/torch/utils/",
	"/jax/_src/", "/jax/experimental/",
}

// Bounds on a summary's stack, which crosses the network for every rank.
const maxTellingFrames, maxPlumbingFrames = 32, 3

// inPackage returns a path such as "torch/cuda/streams.py", or "" for a file of no package.
func (f Frame) inPackage() string {
	if words.ContainsAny(f.File, "/site-packages/", "/dist-packages/") {
		return f.File[strings.LastIndex(f.File, "-packages/")+len("-packages/"):]
	}
	for _, path := range frameworkPaths {
		if i := strings.LastIndex(f.File, path); i >= 0 {
			return f.File[i+1:]
		}
	}
	return ""
}

func (f Frame) library() bool {
	return f.inPackage() != "" || words.ContainsAny(f.File, "/lib/python3", "/lib64/python3", "<frozen ")
}

func (f Frame) own() bool { return !f.library() }

// telling is true of the user's code and of installed packages, but not of the framework or the standard library.
func (f Frame) telling() bool {
	_, blocks := f.wait()
	name, _, _ := strings.Cut(f.inPackage(), "/")
	return f.own() || name != "" && !blocks && name != "torch" && name != "jax"
}

// Place is short for the user's file, and has a library's path within its installation.
func (f Frame) Place() string {
	file := path.Base(f.File)
	if f.inPackage() != "" {
		file = f.inPackage()
	} else if _, rest, ok := strings.Cut(f.File, "/python3"); ok && f.library() {
		_, file, _ = strings.Cut(rest, "/")
	}
	return file + ":" + strconv.Itoa(f.Line)
}

func (f Frame) wait() (wait Wait, blocks bool) {
	for _, w := range &waits {
		if (w.function == "" || w.function == f.Function) && strings.Contains(f.File, w.path) {
			return w.wait, f.library()
		}
	}
	return "", false
}

// blockedAt returns the call by which a stack entered blocking library code, or
// 0 and no Wait. Deeper frames mean nothing: many poll, with changing deadlines.
func blockedAt(stack []Frame) (entry int, wait Wait) {
	if i := launcherAt(stack); i >= 0 {
		return i, Child
	}
	for i, f := range stack {
		w, blocks := f.wait()
		if !blocks {
			break
		}
		if w == Device && wait == Collective { // as when DDP's constructor compares the ranks' models
			w = Collective
		}
		if w != "" {
			entry, wait = i, w
		}
	}
	return entry, wait
}

// Launches is true of the main thread of a launcher that is watching its ranks.
func Launches(stack []Frame) bool { return launcherAt(stack) >= 0 }

func launcherAt(stack []Frame) int {
	for i, f := range sinceFork(stack) {
		for _, l := range &launchers {
			if f.Function == l.function && strings.Contains(f.File, l.path) {
				return i
			}
		}
	}
	return -1
}

// Position is a hash of a stack and its counters. It is constant in a thread
// that does not move.
func Position(stack []Frame) uint64 {
	var hash uint64
	entry, wait := blockedAt(stack)
	for i, f := range stack[entry:] {
		for _, c := range []byte(f.Function) {
			hash = Mix(hash, uint64(c))
		}
		if i > 0 || wait == "" {
			hash = Mix(Mix(hash, uint64(f.Line)), f.Counters)
		}
	}
	return hash
}

// Mix adds a value to a hash.
func Mix(hash, value uint64) uint64 {
	hash = (hash ^ value + 1) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

// finished is true of a main thread that is past its script, in an exit handler or in the shutdown.
func finished(stack []Frame) bool {
	return !slices.ContainsFunc(stack, func(f Frame) bool { return f.Function == "<module>" })
}

func passesThrough(stack []Frame, path string) bool {
	return slices.ContainsFunc(stack, func(f Frame) bool { return strings.Contains(f.File, path) })
}

// sinceFork leaves out the frames that a forked process has from its parent, and
// the "python -c" by which multiprocessing starts a process of its own.
func sinceFork(stack []Frame) []Frame {
	for i, f := range stack {
		if f.Function == "_bootstrap" && strings.HasSuffix(f.File, "/multiprocessing/process.py") {
			return stack[:i]
		}
		if f.File == "<string>" && i > 0 && strings.Contains(stack[i-1].File, "/multiprocessing/") {
			return stack[:i]
		}
	}
	return stack
}

// shorten keeps the telling frames, and the last calls from there into a wait.
// Of a deep stack it keeps both ends, and the user's frames between them.
func shorten(stack []Frame) (short []Frame) {
	entry, _ := blockedAt(stack)
	telling := 0
	for _, f := range stack[entry:] {
		f.Counters = 0
		if f.telling() {
			short, telling = append(short, f), telling+1
		} else if telling == 0 && len(short) < maxPlumbingFrames {
			short = append(short, f)
		}
	}
	for ; telling > maxTellingFrames; telling-- {
		const middle = maxTellingFrames / 2
		drop := middle + max(0, slices.IndexFunc(short[middle:], Frame.library))
		short = slices.Delete(short, drop, drop+1)
	}
	return short
}
