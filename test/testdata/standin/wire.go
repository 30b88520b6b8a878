package main

// One line each way on each connection.

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

func listen(endpoint string) net.Listener { return must(net.Listen("tcp4", endpoint)) }

func readLine(c net.Conn) string {
	return strings.TrimSpace(must(bufio.NewReader(c).ReadString('\n')))
}

// ask waits for a peer to start, as the real frameworks do.
func ask(endpoint, line string) string {
	c, err := net.Dial("tcp4", endpoint)
	for errors.Is(err, syscall.ECONNREFUSED) {
		time.Sleep(10 * time.Millisecond)
		c, err = net.Dial("tcp4", endpoint)
	}
	must(fmt.Fprintln(must(c, err), line))
	return readLine(c)
}

func gather(l net.Listener, n int) (peers []net.Conn, lines []string) {
	for range n {
		c := must(l.Accept())
		peers, lines = append(peers, c), append(lines, readLine(c))
	}
	return peers, lines
}

// serve adds up n peers' numbers, and answers each with what then makes of the
// sum. So whatever then prints is out before any peer can finish.
func serve(l net.Listener, n int, then func(sum int) int) {
	peers, lines := gather(l, n)
	sum := 0
	for _, line := range lines {
		sum += must(strconv.Atoi(line))
	}
	answer := then(sum)
	for _, c := range peers {
		must(fmt.Fprintln(c, answer))
	}
}

func unchanged(sum int) int { return sum }

// push sends a number to all the endpoints at once, and adds up their answers.
func push(endpoints []string, n int) (total int) {
	var all sync.WaitGroup
	answers := make([]int, len(endpoints))
	for i, endpoint := range endpoints {
		all.Go(func() { answers[i] = must(strconv.Atoi(ask(endpoint, strconv.Itoa(n)))) })
	}
	all.Wait()
	for _, answer := range answers {
		total += answer
	}
	return total
}
