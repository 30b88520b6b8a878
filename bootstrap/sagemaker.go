package bootstrap

// A SageMaker training job: SM_HOSTS=["algo-1","algo-2"], SM_CURRENT_HOST=algo-2.
// Its own launchers number the hosts in sorted order.

import (
	"cmp"
	"encoding/json"
	"slices"
)

var sageMaker = launcher{
	name:   "sagemaker",
	marks:  []string{"SM_HOSTS"},
	traits: Traits{SeparateLogs: true, Platform: true},
	read: func(r *reader) Identity {
		var hosts []string
		if json.Unmarshal([]byte(r.need("SM_HOSTS")), &hosts) != nil {
			r.reject("SM_HOSTS", "is not a JSON list of host names")
		}
		slices.Sort(hosts)
		rank := slices.Index(hosts, r.need("SM_CURRENT_HOST", "SM_HOSTS"))
		if rank < 0 {
			r.reject("SM_CURRENT_HOST", "is not in SM_HOSTS")
			return Identity{}
		}
		id := Identity{Job: r.get("TRAINING_JOB_NAME"), Rank: rank, Size: len(hosts), LocalSize: 1, Node: hosts[rank], Nodes: hosts}
		if id.Size > 1 {
			id.MasterAddr = cmp.Or(r.get("MASTER_ADDR"), hosts[0])
		}
		return id
	},
}
