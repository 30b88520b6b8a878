package bootstrap

// Open MPI 4 to 6. OMPI_COMM_WORLD_NODE_RANK is a rank within the node, not
// the node's index, and is of no use here.

var openMPI = launcher{
	name:  "openmpi",
	marks: []string{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "PMIX_NAMESPACE"},
	present: func(r *reader) bool {
		return r.first("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK") != ""
	},
	traits: Traits{Aliases: [][2]string{
		{"OMPI_COMM_WORLD_RANK", "RANK"}, {"OMPI_COMM_WORLD_SIZE", "WORLD_SIZE"},
		{"OMPI_COMM_WORLD_LOCAL_RANK", "LOCAL_RANK"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"},
	}},
	read: func(r *reader) Identity {
		id := r.ranks("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
			"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE")
		id.Node = r.get("PMIX_HOSTNAME")
		id.Job = r.get("PMIX_NAMESPACE")
		// Open MPI 4's namespace varies in only 16 bits; mpirun's address settles it.
		if uri := r.get("OMPI_MCA_orte_hnp_uri"); uri != "" {
			id.Job += "-" + digest(uri)
		}
		return id
	},
}
