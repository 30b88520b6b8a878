package inner

// LLaMA-Factory and ms-swift give torchrun the values of NNODES, NODE_RANK, MASTER_ADDR and
// MASTER_PORT, which every trainer gets. When they do not run torchrun, they are plain trainers.

import (
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/script"
)

var llamaFactory = kind{
	names: []string{"llamafactory-cli train", "lmf train", "llamafactory.cli train"},
	starts: func(_ *Launcher, n Node) bool {
		forced := func(name string) bool {
			return slices.Contains([]string{"true", "y", "1"}, strings.ToLower(n.Env.Get(name)))
		}
		return n.GPUs > 1 || forced("FORCE_TORCHRUN") || forced("USE_MCA")
	},
	check: checkNNODES,
}

// swift runs torchrun if NNODES or NPROC_PER_NODE is set.
var swift = kind{
	names:  []string{"swift pt", "swift sft", "swift rlhf", "swift infer", "megatron pt", "megatron sft", "megatron rlhf"},
	starts: func(_ *Launcher, n Node) bool { return n.Env.Get("NNODES")+n.Env.Get("NPROC_PER_NODE") != "" },
	check:  checkNNODES,
}

func checkNNODES(l *Launcher, n Node, nodes int) (warning string, refusal error) {
	return l.checkCount("NNODES", n.Env.Get("NNODES"), nodes)
}

// IsSwift finds the one command that NNODES alone would turn from a trainer into a launcher.
func IsSwift(command []string, scripts script.Scripts) bool {
	return slices.ContainsFunc(append([][]string{command}, scripts.Commands...), func(command []string) bool {
		l := parse(command)
		return l != nil && l.kind == &swift
	})
}
