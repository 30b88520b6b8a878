package framework

// accelerate reads what every trainer gets. With no GPU it silently runs each
// rank alone unless told to use the CPU, and we cannot be sure that a node has
// no accelerator of another make, so that waits to be asked for.

import "github.com/rankshim/rankshim/internal/start/environ"

var accelerate = Framework{Name: "accelerate", asked: func(env *environ.Env, f *Facts) error {
	if f.Visible == 0 {
		env.Default("ACCELERATE_USE_CPU", "true")
	}
	return nil
}}
