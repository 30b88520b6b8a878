package test

// Clusters as sites set them up: clouds, name servers, proxies and copied settings.

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestPlatforms(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	for name, tc := range map[string]struct{ launch, master string }{
		"HTCondor":  {"_CONDOR_PROCNO=$R _CONDOR_NPROCS=2 rankshim --rendezvous-dir=condor", "node1"},
		"SageMaker": {`SM_HOSTS='["node2", "node1"]' SM_CURRENT_HOST=$(hostname) TRAINING_JOB_NAME=j rankshim`, "node1"},
		"SkyPilot": {fmt.Sprintf(`SKYPILOT_NODE_RANK=$R SKYPILOT_NUM_NODES=2 SKYPILOT_NODE_IPS=$'%s\n%s' rankshim`, c.Addr("node1"), c.Addr("node2")),
			c.Addr("node1")},
		"Kubeflow's JAX": {"JAX_PROCESS_ID=$R JAX_NUM_PROCESSES=2 JAX_COORDINATOR_ADDRESS=node1:29500 rankshim", "node1"},
		"an indexed job": {"JOB_COMPLETION_INDEX=$R rankshim --nnodes=2 --master-addr=node1", "node1"},
	} {
		t.Run(name, func(t *testing.T) {
			wantSum(t, c.Run(t, login, byHand(c, tc.launch+" "+sum(t), "node1", "node2")), tc.master, "node1", "node2")
		})
	}
	t.Run("a lone pod whose name comes late", func(t *testing.T) {
		const pod = "PET_NNODES=1 PET_NODE_RANK=0 PET_MASTER_ADDR=pod-0 PET_MASTER_PORT=29400 rankshim "
		wantRefusal(t, c.Run(t, "node1", pod+"--timeout=1 echo started"), 125, "timed out after 1s: the master's name pod-0 does not resolve")
		// Go's resolver keeps /etc/hosts for 5 s.
		wantSum(t, c.Run(t, "node1", "(sleep 1; echo "+c.Addr("node1")+" pod-0 >>/etc/hosts) & "+pod+sum(t)), "pod-0", "node1")
	})
}

func TestTasksOfTwoJobsMeet(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	run := func(before, after string) result {
		return c.Run(t, login, byHand(c, before+" rankshim --nnodes=2 --node-rank=$R --master-addr=node1 "+after, "node1", "node2"))
	}
	must(t, c, login, "echo echo started | tee 0.sh 1.sh")
	mixed := run("", "sh $R.sh")
	wantMessages(t, mixed, mixed.Status, slices.Repeat([]string{`^rankshim: the program is "0.sh" on node1 but "1.sh" on node2; .*--master-port`}, 2)...)
	if mixed.Stdout != "" {
		t.Errorf("a trainer started: %s", mixed)
	}
	wantOnce(t, run("", "--strict sh 0.sh --lr=$R"), 0, "note: the trainer's arguments differ between node1 and node2")
	wantMessages(t, run("", "--master-port=29500 sh $R.sh"), 0)
}

func TestForgottenSrun(t *testing.T) {
	onEachSlurm(t, options{}, func(t *testing.T, c *cluster) {
		for _, size := range []string{"-N2", "-n2", "-N1 --ntasks-per-node=2", "--gpus=2 --ntasks-per-gpu=1", "-n1 : -n1"} {
			r := c.Run(t, login, "printf '#!/bin/sh\nrankshim echo started' >job; "+batch+"batch "+size+" job")
			wantRefusal(t, r, 0, "^rankshim: running alone in an allocation of 2 .*srun.*--nnodes=1")
		}
		for _, launch := range []string{"rankshim --nnodes=2 --node-rank=0", "env RANK=0 WORLD_SIZE=2 rankshim"} {
			r := c.Run(t, login, batch+`batch -N2 --wrap '`+launch+` --master-addr=node1 --timeout=0.5 true'`)
			wantMessages(t, r, 0, "note: .*put srun before rankshim", "timed out")
		}
	})
}

// Dynamic nodes are in no name service and no slurm.conf, and a container has no scontrol.
func TestNodesThatOnlySlurmKnows(t *testing.T) {
	unlisted := clustertest.Quirk{Unlisted: true}
	onEachSlurm(t, options{Quirks: map[string]clustertest.Quirk{"node1": unlisted, "node2": unlisted}}, func(t *testing.T, c *cluster) {
		r := c.Run(t, login, batch+`batch -N2 -n2 --wrap "srun env SLURM_CONF=/dev/null PATH=/none `+clustertest.Rankshim(t)+" "+sum(t)+`"`)
		wantSum(t, r, c.Addr("node1"), "node1", "node2")
	})
}

func TestFirstNameServerIsDead(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	// 7 s is more than any one step of a rendezvous waits.
	must(t, c, login, `echo 'hosts: files dns' >>/etc/nsswitch.conf; sed '/^hosts: files$/d' /etc/nsswitch.conf >n; cat n >/etc/nsswitch.conf
		printf 'nameserver 127.0.0.2\nnameserver 127.0.0.3\noptions timeout:7\n' >/etc/resolv.conf`)
	for _, host := range []string{"node1", "node2"} {
		c.Background(t, host, "exec "+clustertest.BuildGo(t, "./test/testdata/nameserver")+" "+c.Addr("node1")).AwaitOutput(t, "serving")
	}
	r := c.Run(t, login, byHand(c, "RANK=$R WORLD_SIZE=2 MASTER_ADDR=master.test rankshim printenv MASTER_ADDR", "node1", "node2"))
	if r.Status != 0 || r.Stdout != "master.test\nmaster.test\n" {
		t.Errorf("want both ranks to start, got %s", r)
	}
}

func TestInterfaceSettings(t *testing.T) {
	c := newCluster(t, options{Nodes: 3, Quirks: map[string]clustertest.Quirk{"node2": {PrivateNetwork: "172.17.0.1/16"}}})
	wantOnce(t, c.Run(t, login, "GLOO_SOCKET_IFNAME=priv0 srun -N3 rankshim true"), 0,
		`warning: GLOO_SOCKET_IFNAME=priv0 matches no interface with an address on node\[1,3\]`)
	wantOnce(t, c.Run(t, login, "NCCL_SOCKET_IFNAME=lo srun -N2 rankshim true"), 0, `note: NCCL_SOCKET_IFNAME=lo selects loopback.* on node\[1-2\]`)
	wantMessages(t, c.Run(t, login, "GLOO_SOCKET_IFNAME=eth0 NCCL_SOCKET_IFNAME=bond,eth srun -N3 rankshim --strict true"), 0)
	if r := c.Run(t, login, "GLOO_SOCKET_IFNAME=bond1 srun -N2 rankshim --strict --check"); r.Status != 125 || !strings.Contains(r.Stderr, "bond1") {
		t.Errorf("want --check to fail, got %s", r)
	}
}

func TestOpenMPIHabits(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	for _, flavour := range []clustertest.Component{clustertest.OpenMPI4, clustertest.OpenMPI5} {
		mpirun := c.Mpirun(t, flavour, "node1:1", "node2:1") + " -n 2 "
		t.Run(string(flavour)+" without -x", func(t *testing.T) {
			wantRefusal(t, c.Run(t, "node1", "RANKSHIM_OVERRIDES=--LR=1 "+mpirun+"rankshim echo started"), 125,
				"overrides differ between nodes: one version is on node1, another on node2, .* -x RANKSHIM_OVERRIDES")
			wantRefusal(t, c.Run(t, "node1", "RANKSHIM_SUPERVISE=1 "+mpirun+"rankshim echo started"), 125, "only with -x")
			wantRefusal(t, c.Run(t, "node1", "RANKSHIM_CHECK=1 "+mpirun+"rankshim echo started"), 125, "-x RANKSHIM_CHECK")
			wantMessages(t, c.Run(t, "node1", "RANKSHIM_OVERRIDES=--LR=1 RANKSHIM_EXPAND=1 "+mpirun+"-x RANKSHIM_OVERRIDES rankshim --expand true"), 0)
		})
		t.Run(string(flavour)+" twice", func(t *testing.T) {
			r := c.Run(t, login, mpirun+"sh -c 'rankshim true && rankshim echo started'")
			wantMatch(t, r.Stderr, "works only once; .*--rendezvous-dir") // from each node that mpirun has not yet stopped
			if r.Status != 125 || r.Stdout != "" {
				t.Errorf("want a refusal, got %s", r)
			}
			wantSum(t, c.Run(t, login, mpirun+"sh -c 'rankshim true && rankshim --master-addr=node1 "+sum(t)+"'"), "node1", "node1", "node2")
		})
	}
}

func TestGRPCBehindAProxy(t *testing.T) {
	c := clustertest.New(t, options{})
	const launch = "http_proxy=http://127.0.0.1:9 https_proxy=http://127.0.0.1:9 srun -N2 rankshim "
	wantRankSum(t, c.Run(t, login, launch+frameworkScript(t, clustertest.JAX, "jax_sum.py")), "node1", "node2")
	wantRankSum(t, c.Run(t, login, launch+"--framework=tensorflow "+frameworkScript(t, clustertest.TensorFlow, "tensorflow_sum.py")), "node1", "node2")
}

func TestLightningWithVirtualLocalRanks(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Torch, "lightning_sum.py")
	c := clustertest.New(t, options{Nodes: 1})
	r := c.Run(t, login, "srun -n2 --gpus-per-task=1 rankshim --virtual-local-rank "+trainer+" --devices=1 --nodes=2")
	wantRankSum(t, r, "node1", "node1")
	wantOnce(t, c.Run(t, login, "srun -n1 rankshim --nproc-per-node=2 true "+trainer), 0, "note: .*Lightning does not handle SIGUSR1")
}

func TestKubeflowWithTorchrun(t *testing.T) {
	clustertest.Need(t, clustertest.Torch)
	c := clustertest.New(t, options{NoSlurm: true})
	r := c.Run(t, login, byHand(c, "PET_NNODES=2 PET_NODE_RANK=$R PET_MASTER_ADDR=node1 PET_MASTER_PORT=29400 PET_NPROC_PER_NODE=2 rankshim -- "+
		clustertest.Tool(clustertest.Torch, "bin/torchrun")+" --no-python sh -c 'echo $RANK/$WORLD_SIZE'", "node1", "node2"))
	if got := strings.Join(lines(r.Stdout), " "); r.Status != 0 || got != "0/4 1/4 2/4 3/4" {
		t.Errorf("want four ranks, got %s", r)
	}
}

// The kernel's files are made up, in the form that its driver gives them.
func TestAMDsGPUsAreCounted(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", "exec unshare --mount bash -ec "+quote(`
		mount -t tmpfs tmpfs /sys/class; mount -t tmpfs tmpfs /dev; mkdir /dev/dri; touch /dev/{null,kfd,dri/renderD{128,129}}
		for n in 0 1 2; do
			mkdir -p /sys/class/kfd/kfd/topology/nodes/$n
			printf 'simd_count %d\ndrm_render_minor %d\n' $((n ? 440 : 0)) $((127 + n)) >/sys/class/kfd/kfd/topology/nodes/$n/properties
		done
		rankshim --nproc-per-node=gpu --virtual-local-rank printenv HIP_VISIBLE_DEVICES | sort
		ROCR_VISIBLE_DEVICES=1,2 rankshim --nproc-per-node=gpu printenv WORLD_SIZE`))
	wantOnce(t, r, 0, "warning: ROCR_VISIBLE_DEVICES=1,2 lists GPUs that the driver does not show")
	wantMatch(t, r.Stdout, "^0\n1\n1\n$")
}

func TestLockedMemoryForInfiniBand(t *testing.T) {
	c := newCluster(t, options{})
	run := func(limit string) result {
		return c.Run(t, login, "srun -N2 unshare --mount bash -ec "+quote(`mount -t tmpfs tmpfs /sys/class
			[ $SLURM_PROCID = 0 ] || mkdir -p /sys/class/infiniband/mlx5_0; ulimit -S -l 64; `+limit+` exec rankshim true`))
	}
	wantOnce(t, run(""), 0, "warning: locked memory is limited to 64 KiB, too little for InfiniBand, on node2; run ulimit -l unlimited")
	wantMessages(t, run("NCCL_IB_DISABLE=1"), 0)
}
