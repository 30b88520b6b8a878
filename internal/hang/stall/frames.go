// What a Python stack says: whose code it is, and what it waits for.

package stall

import (
	"slices"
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

	{"/threading.py", "_shutdown", Exit},
	{"/threading.py", "", Threads},
	{"/queue.py", "", Threads},
	{"/concurrent/futures/", "", Threads},
	{"/subprocess.py", "", Child},
	{"/multiprocessing/", "", Child},
	{"/selectors.py", "", ""},
}

// Bounds on a summary's stack, which crosses the network for every rank.
const maxOwnFrames, maxLibraryFrames = 6, 3

func (f Frame) library() bool {
	return words.ContainsAny(f.File, "/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen ")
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

// innermostOwn returns the index of the innermost frame outside libraries, or -1.
func innermostOwn(stack []Frame) int {
	return slices.IndexFunc(stack, func(f Frame) bool { return !f.library() })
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

// shorten keeps the user's frames, and the last library calls before a wait.
func shorten(stack []Frame) []Frame {
	var short []Frame
	entry, _ := blockedAt(stack)
	own := 0
	for _, f := range stack[entry:] {
		f.Counters = 0
		switch {
		case !f.library() && own < maxOwnFrames:
			short = append(short, f)
			own++
		case own == 0 && len(short) < maxLibraryFrames:
			short = append(short, f)
		}
	}
	return short
}
