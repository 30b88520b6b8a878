// MXNet holds the real ps-lite.

package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestMXNetStore(t *testing.T) {
	trainer := frameworkScript(t, clustertest.MXNet, "mxnet_sum.py")
	// Left to itself, ps-lite would give its peers the address of the first interface.
	docker := clustertest.Quirk{PrivateNetwork: "172.17.0.1/16"}
	c := clustertest.New(t, options{Quirks: map[string]clustertest.Quirk{"node1": docker, "node2": docker}})
	r := c.Run(t, login, "srun -N2 rankshim --framework=dmlc --servers=2 -- "+trainer)
	wantMessages(t, r, 0)
	// Its scheduler numbers the workers, in an order of its own.
	hosts := []string{"node1", "node2"}
	if strings.Contains(r.Stdout, "rank=0 host=node2") {
		slices.Reverse(hosts)
	}
	wantRankSum(t, r, hosts...)
	wantNothingLeft(t, c, "node1", "node2")
}
