package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

type quirks = map[string]clustertest.Quirk

// hidden runs rankshim as in a container: with no scontrol, no slurm.conf, or neither.
func hidden(t *testing.T, scontrol, conf bool) string {
	command := "/usr/bin/env"
	if scontrol {
		command += " PATH=/nowhere"
	}
	if conf {
		command += " SLURM_CONF=/nowhere"
	}
	return command + " " + clustertest.Rankshim(t) + " " + sum(t)
}

func TestNodeNameThatDoesNotResolve(t *testing.T) {
	c := newCluster(t, options{Nodes: 3, Quirks: quirks{"node1": {Hostname: "gpu-a"}, "node3": {Hostname: "gpu-c"}}})
	const srun = "srun -w node1,node2 -n2 "
	// A scontrol that notes its use, and that finds the real slurm.conf by itself.
	must(t, c, login, `mkdir bin; printf '#!/bin/sh\necho >>asked; SLURM_CONF=%s exec %s "$@"' "$SLURM_CONF" $(command -v scontrol) >bin/scontrol; chmod +x bin/*`)

	wantSum(t, c.Run(t, login, "PATH=$PWD/bin:$PATH "+srun+hidden(t, false, false)+" && [ ! -e asked ]"), "gpu-a", "gpu-a", "node2")
	wantSum(t, c.Run(t, login, "PATH=$PWD/bin:$PATH "+srun+hidden(t, false, true)+" && [ -e asked ]"), "gpu-a", "gpu-a", "node2")
	wantSum(t, c.Run(t, login, srun+hidden(t, true, false)), "gpu-a", "gpu-a", "node2")
	wantSum(t, c.Run(t, login, srun+hidden(t, true, true)), "gpu-a", "gpu-a", "node2")

	r := c.Run(t, login, "srun -w node1,node3 -n2 "+hidden(t, true, true))
	if wantMatch(t, r.Stderr, `no way to find each other: .* node\[1,3\]; .*--master-addr.*--rendezvous-dir`); r.Status != 125 {
		t.Errorf("want status 125, got %s", r)
	}
	wantSum(t, c.Run(t, login, "RANKSHIM_RENDEZVOUS_DIR=dir srun -w node1,node3 -n2 "+hidden(t, true, true)), "gpu-a", "gpu-a", "gpu-c")
}

func TestAwkwardNames(t *testing.T) {
	t.Parallel()
	private := clustertest.Quirk{PrivateNetwork: "172.17.0.1/16"}
	for _, tc := range []struct {
		name   string
		quirks quirks
		gloo   string // on node1
	}{
		{"a name that only its owner knows", quirks{"node1": {Unlisted: true}}, ""},
		{"a name that is 127.0.1.1 at home", quirks{"node1": {OwnAddr: "127.0.1.1"}}, "eth0"},
		{"a name on a network that is not shared",
			quirks{"node1": {Unlisted: true, OwnAddr: "172.17.0.1", PrivateNetwork: private.PrivateNetwork}, "node2": private}, "eth0"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(t, options{Quirks: tc.quirks})
			wantSum(t, c.Run(t, login, "srun -N2 -n2 rankshim "+sum(t)), c.Addr("node1"), "node1", "node2")
			mpirun := c.Mpirun(t, clustertest.MPICH5, "node1:1", "node2:1")
			wantSum(t, c.Run(t, login, mpirun+" -n 2 rankshim "+sum(t)), c.Addr("node1"), "node1", "node2")

			const show = `srun -N2 -n2 rankshim sh -c 'echo $RANK=$GLOO_SOCKET_IFNAME'`
			if got := strings.Join(lines(must(t, c, login, show)), " "); got != "0="+tc.gloo+" 1=" {
				t.Errorf("want GLOO_SOCKET_IFNAME=%q on node1 alone, got %s", tc.gloo, got)
			}
			wantMatch(t, must(t, c, login, "GLOO_SOCKET_IFNAME=mine "+show), `^(\d=mine\n){2}$`)
		})
	}
}

func TestNameThatNothingElseKnows(t *testing.T) {
	c := newCluster(t, options{Quirks: quirks{"node1": {Unlisted: true}}})
	r := c.Run(t, login, "RANKSHIM_TIMEOUT=2 srun -N2 -n2 "+hidden(t, true, true))
	wantMatch(t, r.Stderr, "missing rank 0, expected on node1; nothing here has an address for node1, so use --rendezvous-dir")
}

func TestNameThatLeadsElsewhere(t *testing.T) {
	c := newCluster(t, options{Quirks: quirks{"node1": {PrivateNetwork: "172.17.0.1/16"}}})
	// node2 has no route to the address that it is told for node1.
	r := c.Run(t, login, `sed 's/.* node1$/172.17.0.1 node1/' /etc/hosts >hosts; srun -N2 -n2 unshare -m sh -c '
		mount --bind hosts /etc/hosts; exec rankshim `+sum(t)+`'`)
	wantSum(t, r, c.Addr("node1"), "node1", "node2")
}

func TestIPv6Only(t *testing.T) {
	c := newCluster(t, options{IPv6: true, Quirks: quirks{"node1": {Unlisted: true}}, Nodes: 3})
	wantSum(t, c.Run(t, login, "srun -w node2,node3 -n2 rankshim "+sum(t)), "node2", "node2", "node3")
	wantSum(t, c.Run(t, login, "srun -w node1,node2 -n2 rankshim "+sum(t)), "["+c.Addr("node1")+"]", "node1", "node2")
	out := must(t, c, login, "srun -w node1,node2 -n2 rankshim --expand echo tcp://{MASTER_ADDR}:{MASTER_PORT}")
	wantMatch(t, out, `^tcp://\[`+c.Addr("node1")+`\]:\d+\n`)
}

func TestInterface(t *testing.T) {
	c := newCluster(t, options{SecondNetwork: true})
	for _, choice := range []string{"eth1", c.SecondAddr("node1") + "/24"} {
		wantSum(t, c.Run(t, login, "srun -N2 -n2 rankshim --interface "+choice+" "+sum(t)), c.SecondAddr("node1"), "node1", "node2")
	}
	out := must(t, c, login, `srun -N2 -n2 rankshim --interface eth1 sh -c 'echo $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME'`)
	wantMatch(t, out, `^(eth1 =eth1\n){2}$`)
	wantRefusal(t, c.Run(t, login, "srun -N2 -n4 rankshim --interface ib0 echo started"), 125, `"ib0" matches no address.* eth0 .* eth1 `)
}

// byHand starts a rank on each host as an ssh loop would, and gives the highest status.
func byHand(c *cluster, command string, hosts ...string) string {
	script := "pids=()\n"
	for rank, host := range hosts {
		script += fmt.Sprintf("%s %s %s & pids+=($!)\n", c.RemoteShell(), host, quote(fmt.Sprintf("R=%d; %s", rank, command)))
	}
	return script + `top=0; for p in ${pids[@]}; do wait $p; s=$?; ((s > top)) && top=$s; done; exit $top`
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func TestWithoutALauncher(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	hosts := []string{"node2", "node1", "node1", "node2"}
	must(t, c, login, "printf '%s\n' login node2 node1 node1 node2 >ranks; tail -n 2 ranks >nodes")
	for name, variables := range map[string]string{
		"plain":            "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2 MASTER_PORT=29500",
		"plain, no port":   "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2",
		"Kubeflow v1":      "RANK=$R WORLD_SIZE=4 MASTER_ADDR=$([ $R = 0 ] && echo localhost || echo node2) MASTER_PORT=23456",
		"supervised":       "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2 MASTER_PORT=29501 RANKSHIM_SUPERVISE=1",
		"with a secret":    "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2 MASTER_PORT=29502 RANKSHIM_SECRET=s",
		"directory":        "RANK=$R WORLD_SIZE=4 RANKSHIM_RENDEZVOUS_DIR=fresh",
		"stale directory":  "[ $R = 0 ] && sleep 1 || { mkdir -p stale; echo a,b,node1," + c.Addr("node1") + " | tr -d '\\n' >stale/rankshim-env-; }; RANK=$R WORLD_SIZE=4 RANKSHIM_RENDEZVOUS_DIR=stale",
		"Flux's variables": "FLUX_TASK_RANK=$R FLUX_JOB_SIZE=4 FLUX_JOB_ID=ƒ2x RANKSHIM_RENDEZVOUS_DIR=flux",
		"jsrun's":          "JSM_NAMESPACE_RANK=$R JSM_NAMESPACE_SIZE=4 LSB_JOBID=7 LSB_DJOB_RANKFILE=ranks",
		"PALS's":           "PALS_RANKID=$R PMI_SIZE=4 PALS_APID=a-b PBS_NODEFILE=nodes",
		"MVAPICH2's":       "MV2_COMM_WORLD_RANK=$R MV2_COMM_WORLD_SIZE=4 MPIRUN_ID=9 MASTER_ADDR=node2",
	} {
		t.Run(name, func(t *testing.T) {
			wantSum(t, c.Run(t, login, byHand(c, variables+" rankshim "+sum(t), hosts...)), "node2", hosts...)
		})
	}
	t.Run("one node, by a directory and again after a restart", func(t *testing.T) {
		for _, way := range []string{"RANKSHIM_RENDEZVOUS_DIR=one", "MASTER_ADDR=node1"} {
			r := c.Run(t, login, byHand(c, way+" RANK=$R WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 rankshim --max-restarts=1 "+
				`sh -c '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && `+sum(t)+`'`, "node1", "node1"))
			wantLines(t, r, sumLines("node1", "node1", "node1"))
		}
	})
	t.Run("endpoints leave the master port free", func(t *testing.T) {
		r := c.Run(t, login, byHand(c, "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2 MASTER_PORT=29510 rankshim --framework=tensorflow "+sum(t), hosts...))
		wantSum(t, r, "node2", hosts...)
	})
	t.Run("only the master port is open", func(t *testing.T) {
		firewall(t, c, "node2", "iifname eth0 tcp dport != 29600 drop")
		r := c.Run(t, login, byHand(c, "RANK=$R WORLD_SIZE=4 MASTER_ADDR=node2 MASTER_PORT=29600 rankshim "+sum(t), hosts...))
		wantSum(t, r, "node2", hosts...)
	})
	for name, command := range map[string]string{
		"--nnodes":    "rankshim --nnodes=2 --node-rank=$R --master-addr=node1 --nproc-per-node=$((R + 1))",
		"Kubeflow v2": "PET_NNODES=2 PET_NODE_RANK=$R PET_MASTER_ADDR=node1 PET_MASTER_PORT=29400 PET_NPROC_PER_NODE=$((R + 1)) rankshim",
	} {
		t.Run(name, func(t *testing.T) {
			wantSum(t, c.Run(t, login, byHand(c, command+" "+sum(t), "node1", "node2")), "node1", "node1", "node2", "node2")
		})
	}
}

// firewall filters what comes in to a host, until the test ends.
func firewall(t testing.TB, c *cluster, host, rule string) (remove func()) {
	t.Helper()
	clustertest.Need(t, clustertest.Nftables)
	must(t, c, host, "nft 'add table inet test; add chain inet test in { type filter hook input priority 0; }; add rule inet test in "+rule+"'")
	remove = func() { c.Run(t, host, "nft delete table inet test") }
	t.Cleanup(remove)
	return remove
}
