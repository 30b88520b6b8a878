package framework

// A torchrun below the trainer, as a front end or a script may run it, would make a separate job
// of each node. It reads these variables. LLaMA-Factory and ms-swift read NNODES, and pass it on.

import (
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
)

var torchrunBelow = Framework{purpose: "for a launcher below rankshim", always: func(env *environ.Env, f *Facts) {
	if f.Nested {
		env.Unset("NNODES", "PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT")
	}
	if !f.NoNNODES || f.OnePerNode {
		env.Default("NNODES", environ.Number(f.NodeCount))
	}
	if !f.OnePerNode {
		return
	}
	addr := f.MasterAddr
	if strings.Contains(addr, ":") { // torchrun puts the port after it
		addr = "[" + addr + "]"
	}
	env.Default("PET_NNODES", environ.Number(f.Plan.WorldSize))
	env.Default("PET_NODE_RANK", environ.Number(f.Index))
	env.Default("PET_MASTER_ADDR", addr)
	env.Default("PET_MASTER_PORT", environ.Number(f.MasterPort))
}}
