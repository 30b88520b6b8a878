package agent

import (
	"cmp"

	"github.com/rankshim/rankshim/internal/launch"
	"github.com/rankshim/rankshim/internal/supervise"
)

// showAsTorchrun adds torchrun's choices, which it makes for each stream, to rankshim's own.
func showAsTorchrun(c *supervise.Child, r *launch.Torchrun, t launch.Trainer) {
	tag, hide := r.Show(t, launch.Stderr)
	c.ErrTag, c.HideErr = new(cmp.Or(c.Tag, tag)), hide
	tag, hide = r.Show(t, launch.Stdout)
	c.Tag, c.Hide = cmp.Or(c.Tag, tag), c.Hide || hide
}
