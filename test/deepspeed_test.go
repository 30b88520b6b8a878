// DeepSpeed, on CPUs.

package test

import (
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

func TestDeepSpeedZeRO(t *testing.T) {
	trainer := frameworkScript(t, clustertest.DeepSpeed, "deepspeed_sum.py")
	c := clustertest.New(t, options{})
	t.Run("exec under srun", func(t *testing.T) {
		wantRankSum(t, c.Run(t, login, "srun -N2 rankshim -- "+trainer), "node1", "node2")
	})
	// DeepSpeed asserts that LOCAL_RANK equals Open MPI's local rank.
	t.Run("fan-out under Open MPI", func(t *testing.T) {
		r := c.Run(t, login, c.Mpirun(t, clustertest.OpenMPI5, "node1:1", "node2:1")+" rankshim --nproc-per-node=2 -- "+trainer)
		wantRankSum(t, r, "node1", "node1", "node2", "node2")
	})
}
