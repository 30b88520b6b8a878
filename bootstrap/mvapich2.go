package bootstrap

// MVAPICH2's mpirun_rsh.

var mvapich2 = launcher{
	name:  "mvapich2",
	marks: []string{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
	read: func(r *reader) Identity {
		id := r.ranks("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
			"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE")
		id.Job = r.get("MPIRUN_ID")
		return id
	},
}
