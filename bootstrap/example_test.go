package bootstrap_test

import (
	"fmt"
	"log"

	"github.com/rankshim/rankshim/bootstrap"
)

func Example() {
	// A trainer would pass bootstrap.Self().
	id, err := bootstrap.Detect(bootstrap.Process{Hostname: "node2", Env: []string{
		"OMPI_COMM_WORLD_RANK=5", "OMPI_COMM_WORLD_SIZE=8", "OMPI_COMM_WORLD_LOCAL_RANK=1",
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: rank %d of %d, local rank %d on %s\n", id.Launcher, id.Rank, id.Size, id.LocalRank, id.Node)
	// Output: openmpi: rank 5 of 8, local rank 1 on node2
}
