package bootstrap

// A Kubernetes indexed job. A pod is told its index and not the number of pods,
// which may as well be unrelated.

const completionIndex = "JOB_COMPLETION_INDEX"

var kubernetes = launcher{
	name:   "kubernetes",
	marks:  []string{completionIndex},
	traits: Traits{SeparateLogs: true, Platform: true, NodeIndex: completionIndex},
	read: func(r *reader) Identity {
		if r.get("WORLD_SIZE") != "" {
			return r.ranks(completionIndex, "WORLD_SIZE", "", "")
		}
		r.need(completionIndex)
		return Identity{
			Size: 1, LocalSize: 1, Alone: numbered(r.get(completionIndex)),
			Note: "this pod of an indexed job would run alone, as Kubernetes does not give the job's size; " +
				"to join the pods, give --nnodes and --master-addr",
		}
	},
}
