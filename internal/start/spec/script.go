package spec

// Three ways in which a library is silently wrong, found from what the trainer's
// script imports. An import proves little, so these are notes.

import (
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/flags"
)

// Script returns the file that is worth reading for the notes, or "".
func (t *Task) Script(devices bootstrap.Devices) string {
	at := slices.IndexFunc(t.Command, isScript)
	switch {
	case t.ID.Rank != 0 || len(t.Command) == 0:
		return ""
	case at < 0 || t.Traits.AlreadyBootstrapped || t.Workers == flags.OnePerTask && (t.ID.Size == 1 || len(devices.Entries) > 0):
		return ""
	}
	return t.Command[at]
}

func (s *Spec) scriptNotes(m Machine) (notes []string) {
	if s.ID.Rank != 0 || s.Traits.AlreadyBootstrapped {
		return nil
	}
	fanOut := s.Runners[0].workers > 1
	if fanOut && s.Traits.SlurmStep && (slices.Contains(s.Frameworks, "lightning") || imports(m.Script, "lightning", "pytorch_lightning")) {
		notes = append(notes, "with --nproc-per-node, Lightning does not handle SIGUSR1, which then kills it; "+
			"for its checkpoint and requeue, start a task per GPU with srun --ntasks-per-node")
	}
	if fanOut && (slices.Contains(s.Command, "mpi4py") || imports(m.Script, "mpi4py")) {
		notes = append(notes, "with --nproc-per-node, mpi4py gives each worker a world of one; for MPI, have the launcher start every rank")
	}
	if (fanOut || s.ID.Size > 1) && len(m.Devices.Entries) == 0 && imports(m.Script, "transformers") && strings.Contains(m.Script, "Trainer") &&
		!strings.Contains(m.Script+strings.Join(s.Command, " "), "use_cpu") {
		notes = append(notes, "no GPU is in sight, and on CPUs the Hugging Face Trainer trains each rank alone; give it use_cpu=True, or --use_cpu")
	}
	return notes
}

// imports finds "import os, lightning as L" and "from lightning.pytorch import Trainer".
func imports(script string, packages ...string) bool {
	for line := range strings.Lines(script) {
		line, _, _ = strings.Cut(line, "#")
		keyword, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if keyword == "from" {
			rest, _, _ = strings.Cut(rest, " import")
		} else if keyword != "import" {
			continue
		}
		for module := range strings.SplitSeq(rest, ",") {
			module, _, _ = strings.Cut(strings.TrimSpace(module), " ")
			if top, _, _ := strings.Cut(module, "."); slices.Contains(packages, top) {
				return true
			}
		}
	}
	return false
}
