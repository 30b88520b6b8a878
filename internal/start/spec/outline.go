package spec

// Outline is what the process that starts a step learns from the step's tasks. It
// cannot work that out itself, since it need not see a GPU or the trainer.
type Outline struct {
	Step    string   // Slurm's id
	Tasks   int      // on the sender's node
	Runners []Runner `json:",omitempty"` // from rank 0
}

// Step is Slurm's id of the step that this task is in.
func (t *Task) Step() string { return t.Env.Get("SLURM_JOB_ID") + "." + t.Env.Get("SLURM_STEP_ID") }
