package framework

// PyTorch needs only the four variables that every trainer gets. These are the
// rest of torchrun's, less those that promise an agent.

import "github.com/rankshim/rankshim/internal/start/environ"

var pytorch = Framework{Name: "pytorch", always: func(env *environ.Env, f *Facts) {
	env.Set("ROLE_NAME", "default")
	env.SetInt("ROLE_RANK", f.Index)
	env.SetInt("ROLE_WORLD_SIZE", f.Plan.WorldSize)
	env.SetInt("TORCHELASTIC_RESTART_COUNT", f.Restart)
	env.SetInt("TORCHELASTIC_MAX_RESTARTS", f.MaxRestarts)
	env.Default("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
	// With this inherited, every rank waits for a store that nobody opens.
	env.Unset("TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_ERROR_FILE")
}}
