package bootstrap

// Traits is how a launcher behaves, apart from the numbers that it gives.
type Traits struct {
	AlreadyBootstrapped bool // its ranks are numbered, and have a master
	Nested              bool // it is an outer rankshim
	SeparateLogs        bool // nothing gathers the ranks' output in one place
	SlurmStep           bool // its tasks are those of a Slurm step
	// Platform says that it starts one task on each machine, and runs inside no other
	// launcher. The tasks need not be one job, so the user's own numbering comes first.
	Platform bool
	// OwnsGPUs says that a task is one JAX process with all of its node's GPUs.
	OwnsGPUs bool
	// NodeIndex, if set, is the variable that numbers tasks whose count is not given.
	NodeIndex string
	// WorkerCount, if set, is the variable that says how many workers a task starts.
	WorkerCount string
	// Aliases pairs each of the launcher's variables that frameworks read with
	// our name for it, as SLURM_PROCID with RANK.
	Aliases [][2]string
}

// Traits returns the traits of the identity's launcher. Any other name than
// those that [Detect] gives is taken for ranks that were started by hand.
func (id Identity) Traits() Traits {
	for _, l := range append([]*launcher{&nested}, launchers...) {
		if l.name == id.Launcher {
			return l.traits
		}
	}
	return plain.traits
}
