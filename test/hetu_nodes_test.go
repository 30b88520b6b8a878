package test

import "testing"

func TestHetuNodesAndRoleFlags(t *testing.T) {
	c := newCluster(t, options{})
	const run, p3 = " rankshim --launch-file job.yml standin dmlc", " DMLC_PS_VAN_TYPE=p3"
	for name, test := range map[string]struct {
		file, script string
		want         []string
	}{
		"one host": {"nodes: [{host: localhost, servers: 1, workers: 2, chief: true}]", run,
			roleEach(p3, "node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3")},
		"by name": {"nodes: [{host: node2, servers: 1, workers: 2, chief: true}, {host: node1, workers: 1}]", "srun -N2" + run,
			roleEach(p3, "node2 scheduler", "node2 server sum=6", "node2 worker sum=6", "node2 worker sum=6", "node1 worker sum=6")},
		"in order": {"nodes: [{host: a, servers: 1, chief: true}, {host: b, workers: 2}]", "srun -N2" + run,
			roleEach(p3, "node1 scheduler", "node1 server sum=3", "node2 worker sum=3", "node2 worker sum=3")},
		"roles by flags": {"shared: {DMLC_PS_ROOT_URI: 127.0.0.1, DMLC_PS_ROOT_PORT: 13100, DMLC_NUM_WORKER: 2, DMLC_NUM_SERVER: 1}",
			"RANKSHIM_SERVERS=1 RANKSHIM_SCHEDULER=1" + run + " >roles & RANKSHIM_NPROC_PER_NODE=2" + run + " && wait $! && cat roles",
			[]string{"node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3"}},
		"flags in place of launch": {"{shared: {DMLC_PS_ROOT_URI: 127.0.0.1, DMLC_PS_ROOT_PORT: 13101, DMLC_NUM_WORKER: 2, DMLC_NUM_SERVER: 1}, launch: {worker: 2}}",
			"RANKSHIM_SERVERS=1 RANKSHIM_SCHEDULER=1" + run + " >roles &" + run + " && wait $! && cat roles",
			[]string{"node1 scheduler", "node1 server sum=3", "node1 worker sum=3", "node1 worker sum=3"}},
	} {
		t.Run(name, func(t *testing.T) {
			roleWant(t, roleRun(t, c, "export RANKSHIM_GRACE=30; echo '"+test.file+"' >job.yml\n"+test.script), "", test.want...)
		})
	}
}
