package bootstrap

// Kubeflow's JAX runtime: a pod for each process, and a coordinator's host:port.

import (
	"cmp"
	"net"

	"github.com/rankshim/rankshim/internal/sys/words"
)

var jaxRuntime = launcher{
	name:    "jax",
	marks:   []string{"JAX_PROCESS_ID", "JAX_NUM_PROCESSES"},
	present: func(r *reader) bool { return r.get("JAX_PROCESS_ID") != "" && r.get("JAX_NUM_PROCESSES") != "" },
	traits: Traits{
		SeparateLogs: true, Platform: true, OwnsGPUs: true,
		Aliases: [][2]string{{"JAX_PROCESS_ID", "RANK"}, {"JAX_NUM_PROCESSES", "WORLD_SIZE"}},
	},
	read: func(r *reader) Identity {
		id := r.ranks("JAX_PROCESS_ID", "JAX_NUM_PROCESSES", "", "")
		if coordinator := r.get("JAX_COORDINATOR_ADDRESS"); coordinator != "" {
			host, text, _ := net.SplitHostPort(coordinator)
			port, ok := words.Int(text, 1, 65535)
			if host == "" || !ok {
				r.reject("JAX_COORDINATOR_ADDRESS", "is not a host and a port, as in node1:29500")
			}
			id.MasterAddr, id.MasterPort = cmp.Or(r.get("MASTER_ADDR"), host), cmp.Or(r.port("MASTER_PORT"), port)
		}
		return id
	},
}
