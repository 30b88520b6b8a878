package spec

// A task that would run as a job of one, though it seems to be part of a larger one.

import (
	"cmp"
	"errors"
	"slices"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/inner"
)

// judgeAlone refuses what would succeed with a wrong result. Where somebody is at a terminal, a warning is enough.
func (s *Spec) judgeAlone() (warnings, notes []string, refusal error) {
	id := s.ID
	oneNode := s.Env.Get("SLURM_JOB_NUM_NODES") == "1" && s.Env.Get("SLURM_HET_SIZE") == ""
	oneWorker := s.Runners[0].workers <= 1 && s.LaunchFile == "" && s.Servers == 0 && s.launchers == nil
	switch {
	case id.Size > 1 || s.SpareNodes >= 0 || s.startsTasks:
	case slices.ContainsFunc(s.launchers, (*inner.Launcher).NamesNodes): // that launcher joins the nodes, or waits for them
		if id.Warning != "" && s.Env.Get("SLURM_JOB_ID") != "" {
			warnings = append(warnings, id.Warning)
		}
	case id.Alone == bootstrap.AloneIsWrong,
		id.Alone == bootstrap.AloneNeedsWorkers && oneWorker,
		id.Alone == bootstrap.AloneNeedsNoMaster && id.MasterAddr != "":
		return nil, nil, errors.New(cmp.Or(id.Warning, id.Note) + ". To run alone on purpose, add --nnodes=1")
	case id.Warning != "" && (oneWorker || !oneNode && id.Alone != bootstrap.AloneNeedsWorkers):
		warnings = append(warnings, id.Warning)
	case id.Note != "":
		notes = append(notes, id.Note+". To run alone on purpose, add --nnodes=1")
	}
	return warnings, notes, nil
}
