package rendezvous_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/rankshim/rankshim/rendezvous"
)

// Two ranks join. In a trainer each is a process, the numbers come from
// bootstrap.Detect, and under Slurm the point is
//
//	rendezvous.Point{Hosts: id.Nodes[:1], Host: id.Node == id.Nodes[0]}
func Example() {
	var ranks sync.WaitGroup
	for rank := range 2 {
		ranks.Go(func() {
			group, err := rendezvous.Join(context.Background(), rendezvous.Config{
				Job: fmt.Sprint("example-", os.Getpid()), Rank: rank, Size: 2,
				Point: rendezvous.Point{Hosts: []string{"127.0.0.1"}, Host: rank == 0},
			})
			if err != nil {
				log.Fatal(err)
			}
			// Rank 0 may now listen at group.MasterAddr and group.MasterPort.
			fmt.Printf("local rank %d of %d\n", group.LocalRank, group.LocalSize)
		})
	}
	ranks.Wait()
	// Unordered output:
	// local rank 0 of 2
	// local rank 1 of 2
}
