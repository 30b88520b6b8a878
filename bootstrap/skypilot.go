package bootstrap

// SkyPilot. SKYPILOT_NODE_IPS has an address on each line, in order of rank.

import (
	"cmp"
	"strings"
)

var skyPilot = launcher{
	name:   "skypilot",
	marks:  []string{"SKYPILOT_NODE_RANK"},
	traits: Traits{SeparateLogs: true, Platform: true},
	read: func(r *reader) Identity {
		id := r.ranks("SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES", "", "")
		id.Job = r.get("SKYPILOT_TASK_ID")
		if addrs := strings.Fields(r.get("SKYPILOT_NODE_IPS")); len(addrs) > 1 {
			id.MasterAddr = cmp.Or(r.get("MASTER_ADDR"), addrs[0])
		}
		return id
	},
}
