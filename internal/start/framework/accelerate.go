package framework

// accelerate, and so the Hugging Face Trainer, silently runs each rank alone if it finds no
// accelerator, unless it is told to use the CPU. That would move a job off an accelerator
// that rankshim cannot count, so it is the default only on a node that has none of any make.

import "github.com/rankshim/rankshim/internal/start/environ"

var accelerate = Framework{
	Name: "accelerate",
	always: func(env *environ.Env, f *Facts) {
		if f.OnCPUs {
			env.Default("ACCELERATE_USE_CPU", "true")
		} else if f.Nested && f.Visible > 0 { // as in a job that one on CPUs has submitted
			env.Unset("ACCELERATE_USE_CPU")
		}
	},
	asked: func(env *environ.Env, f *Facts) error {
		if f.Visible == 0 {
			env.Default("ACCELERATE_USE_CPU", "true")
		}
		return nil
	},
}
