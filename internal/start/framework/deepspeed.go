package framework

// DeepSpeed's launcher's names for the node's size, rank and count.

import "github.com/rankshim/rankshim/internal/start/environ"

var deepspeed = Framework{Name: "deepspeed", always: func(env *environ.Env, f *Facts) {
	env.SetInt("LOCAL_SIZE", f.Plan.LocalSize)
	env.SetInt("CROSS_RANK", f.NodeRank)
	env.SetInt("CROSS_SIZE", f.NodeCount)
}}
