package agent

import (
	"cmp"

	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/workers"
)

// showAsTorchrun adds torchrun's choices, which it makes for each stream, to rankshim's own.
func showAsTorchrun(c *workers.Child, r *spec.Torchrun, t spec.Trainer) {
	tag, hide := r.Show(t, spec.Stderr)
	c.ErrTag, c.HideErr = new(cmp.Or(c.Tag, tag)), hide
	tag, hide = r.Show(t, spec.Stdout)
	c.Tag, c.Hide = cmp.Or(c.Tag, tag), c.Hide || hide
}
