package bootstrap

// HTCondor's parallel universe. It lists no hosts.

import (
	"path"
	"strings"
)

var htCondor = launcher{
	name:   "htcondor",
	marks:  []string{"_CONDOR_PROCNO", "_CONDOR_NPROCS"},
	traits: Traits{SeparateLogs: true, Platform: true},
	read: func(r *reader) Identity {
		id := r.ranks("_CONDOR_PROCNO", "_CONDOR_NPROCS", "", "")
		// "/var/spool/1/0/cluster1.proc0.subproc0"
		id.Job, _, _ = strings.Cut(path.Base(r.get("_CONDOR_REMOTE_SPOOL_DIR")), ".")
		return id
	},
}
