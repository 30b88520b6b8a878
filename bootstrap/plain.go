package bootstrap

// PyTorch's own variables, set by Kubernetes, an ssh loop or by hand.

var plain = launcher{
	name:  "env",
	marks: []string{"RANK", "WORLD_SIZE"},
	read:  readPlain,
}

func readPlain(r *reader) Identity {
	return r.ranks("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
}
