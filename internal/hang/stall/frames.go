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

// Bounds on a summary's stack, which crosses the network for every rank.
const maxTellingFrames, maxPlumbingFrames = 32, 3

func (f Frame) installed() bool {
	return words.ContainsAny(f.File, "/site-packages/", "/dist-packages/")
}

func (f Frame) library() bool {
	return f.installed() || words.ContainsAny(f.File, "/lib/python3", "/lib64/python3", "<frozen ")
}

func (f Frame) own() bool { return !f.library() }

// telling is true of the user's code and of installed packages, but not of the framework or the standard library.
func (f Frame) telling() bool {
	_, blocks := f.wait()
	return f.own() || f.installed() && !blocks && !words.ContainsAny(f.File, "-packages/torch/", "-packages/jax/")
}

// Place is short for the user's file, and has a library's path within its installation.
func (f Frame) Place() string {
	file := path.Base(f.File)
	if f.installed() {
		file = f.File[strings.LastIndex(f.File, "-packages/")+len("-packages/"):]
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
	for i, f := range stack {
		w, blocks := f.wait()
		if !blocks {
			break
		}
		if w != "" {
			entry, wait = i, w
		}
	}
	return entry, wait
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

// sinceFork leaves out the frames that a forked process has from its parent.
func sinceFork(stack []Frame) []Frame {
	for i, f := range stack {
		if f.Function == "_bootstrap" && strings.HasSuffix(f.File, "/multiprocessing/process.py") {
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
