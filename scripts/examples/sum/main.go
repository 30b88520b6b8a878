// Sum is the smallest distributed trainer. It knows nothing of rankshim: like
// PyTorch, rank 0 listens at MASTER_ADDR:MASTER_PORT and the others connect.
// Together they add up their ranks.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"
)

func main() {
	rank, size := number("RANK"), number("WORLD_SIZE")
	master := net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT"))
	var sum int
	if rank == 0 {
		sum = gather(master, size)
	} else {
		sum = contribute(master, rank)
	}
	fmt.Printf("rank=%d/%d local=%d/%d node=%d/%d host=%s master=%s sum=%d\n", rank, size,
		number("LOCAL_RANK"), number("LOCAL_WORLD_SIZE"), number("GROUP_RANK"), number("GROUP_WORLD_SIZE"),
		os.Getenv("HOSTNAME"), master, sum)
}

func gather(master string, size int) (sum int) {
	// As demanding as a trainer can be: that very address, and no SO_REUSEADDR.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { must(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0)) })
	}}
	listener, err := config.Listen(context.Background(), "tcp", master)
	must(err)
	peers := make([]net.Conn, size-1)
	for i := range peers {
		peers[i], err = listener.Accept()
		must(err)
		var rank int
		_, err = fmt.Fscanln(peers[i], &rank)
		must(err)
		sum += rank
	}
	for _, peer := range peers {
		_, err = fmt.Fprintln(peer, sum)
		must(err)
	}
	return sum
}

func contribute(master string, rank int) (sum int) {
	conn, err := net.Dial("tcp", master)
	for end := time.Now().Add(time.Minute); err != nil && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond) // rank 0 may not be listening yet
		conn, err = net.Dial("tcp", master)
	}
	must(err)
	_, err = fmt.Fprintln(conn, rank)
	must(err)
	_, err = fmt.Fscanln(conn, &sum)
	must(err)
	return sum
}

func number(name string) int {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		log.Fatalf("%s is not a number; start me under rankshim", name)
	}
	return n
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
