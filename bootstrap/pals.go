package bootstrap

// Cray PALS. It has no variable for the size: some systems set PMI_SIZE, and
// elsewhere the user must set PALS_WORLD_SIZE or WORLD_SIZE.

import "cmp"

var pals = launcher{
	name:  "pals",
	marks: []string{"PALS_RANKID"},
	read: func(r *reader) Identity {
		size := cmp.Or(r.first("PMI_SIZE", "PALS_WORLD_SIZE"), "WORLD_SIZE")
		id := r.ranks("PALS_RANKID", size, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE")
		id.Job = r.get("PALS_APID")
		return id
	},
}
