// Crowd is thousands of ranks in one process, for the benchmarks. It prints how
// many seconds they took to join.
//
//	crowd members HOST PORT N    ranks 1 to N-1, eight to a node, of a rankshim's job
//	crowd proven HOST PORT N     the same, as the tasks of a Slurm step
//	crowd bare HOST PORT N       as many sockets, which each exchange one small message
//	crowd bare-host HOST PORT N  their server, which answers when all have come
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/rendezvous"
)

func main() {
	mode, host := os.Args[1], os.Args[2]
	port, size := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	addr := net.JoinHostPort(host, os.Args[3])
	if mode == "bare-host" {
		serve(addr, size-1)
		return
	}
	gpus := []string{"0", "1", "2", "3", "4", "5", "6", "7"}
	note := must(json.Marshal(plan.TaskResources{Workers: 1, Devices: bootstrap.Devices{Variable: "CUDA_VISIBLE_DEVICES", Entries: gpus, Names: gpus}}))
	began := time.Now()
	var ranks sync.WaitGroup
	for rank := 1; rank < size; rank++ {
		ranks.Go(func() {
			if mode == "bare" {
				conn, message := must((&net.Dialer{KeepAlive: -1}).Dial("tcp", addr)), make([]byte, 64)
				must(conn.Write(message))
				must(io.ReadFull(conn, message))
				must(0, conn.Close())
				return
			}
			must(rendezvous.Join(context.Background(), rendezvous.Config{
				Job: ":" + os.Args[3], Rank: rank, Size: size, Node: "n" + strconv.Itoa(rank/8), Note: note, SlurmStep: mode == "proven",
				Point: rendezvous.Point{Hosts: []string{host}, Port: port},
			}))
		})
	}
	ranks.Wait()
	fmt.Println(time.Since(began).Seconds())
}

func serve(addr string, count int) {
	listener := must((&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", addr))
	conns := make([]net.Conn, count)
	var heard sync.WaitGroup
	for i := range conns {
		conns[i] = must(listener.Accept())
		heard.Go(func() { must(io.ReadFull(conns[i], make([]byte, 64))) })
	}
	heard.Wait()
	for _, conn := range conns {
		must(conn.Write(make([]byte, 64)))
		must(0, conn.Close())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
