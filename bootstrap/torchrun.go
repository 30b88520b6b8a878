package bootstrap

// torchrun, whose workers have a master already.

import "strings"

var torchrun = launcher{
	name:    "torchrun",
	marks:   []string{"TORCHELASTIC_RUN_ID", "LOCAL_RANK"},
	present: underTorchrun,
	read:    readBootstrapped,
	traits:  Traits{AlreadyBootstrapped: true},
}

// rankshim sets a run id too, for Lightning's sake, but with a prefix of its own.
func underTorchrun(r *reader) bool {
	run := r.get("TORCHELASTIC_RUN_ID")
	return run != "" && !strings.HasPrefix(run, "rankshim-") && r.get("RANK") != "" && r.get("LOCAL_RANK") != ""
}

// readBootstrapped reads a process that another program has numbered and given a master.
func readBootstrapped(r *reader) Identity {
	id := readPlain(r)
	r.need("MASTER_ADDR", "RANK")
	r.need("MASTER_PORT", "RANK")
	id.Job = r.get("TORCHELASTIC_RUN_ID")
	id.Node = r.get(r.first("RANKSHIM_NODE_NAME", "SLURMD_NODENAME"))
	return id
}
