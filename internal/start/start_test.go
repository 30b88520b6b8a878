package start

import (
	"testing"

	"github.com/rankshim/rankshim/bootstrap"
)

func TestFewRanksReportWithoutARendezvous(t *testing.T) {
	reporters := 0
	for rank := range 10000 {
		if IsReporter(bootstrap.Identity{Launcher: "slurm", Rank: rank, Size: 10000, LocalRank: rank % 8}) {
			reporters++
		}
	}
	if reporters != 16 {
		t.Errorf("want 16 reporters, got %d", reporters)
	}
}
