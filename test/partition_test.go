package test

import (
	"testing"
	"time"
)

// At this round trip, TCP alone does not retransmit between about 16 and 32 s
// into a partition, which is past the node timeout of 30 s.
func TestShortPartitionIsSurvived(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	c.Delay(t, "node2", 300*time.Millisecond)
	job := c.Background(t, login, byHand(c, "rankshim --nnodes=2 --node-rank=$R --master-addr=node1 --nproc-per-node=2 "+
		`sh -c 'echo started $RANK; until [ -e done ]; do sleep 0.2; done'`, "node1", "node2"))
	job.AwaitOutput(t, "started 0")
	job.AwaitOutput(t, "started 3")
	time.Sleep(10 * time.Second) // heartbeats settle TCP's estimate of the round trip

	heal1, heal2 := firewall(t, c, "node1", "ip saddr "+c.Addr("node2")+" drop"), firewall(t, c, "node2", "ip saddr "+c.Addr("node1")+" drop")
	time.Sleep(18 * time.Second)
	heal1()
	heal2()
	time.Sleep(16 * time.Second) // until the node timeout has passed
	must(t, c, login, "touch done")
	if r := job.Wait(t); r.Status != 0 || len(messages(r)) > 0 {
		t.Errorf("want status 0 and no message, got %s", r)
	}
}

func TestLoopbackDown(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	wantRefusal(t, c.Run(t, "node1", "unshare -n rankshim --nproc-per-node=2 echo started"), 125,
		"the loopback interface is down on node1, .*: ip link set lo up$")
}
