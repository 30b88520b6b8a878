package main

// As in ps-lite, the scheduler numbers the workers and tells them of the servers,
// and every role leaves by itself.

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

func dmlc() {
	role, workers, servers := text("DMLC_ROLE"), number("DMLC_NUM_WORKER"), number("DMLC_NUM_SERVER")
	root := ipv4("DMLC_PS_ROOT_URI") + ":" + text("DMLC_PS_ROOT_PORT")
	note("DMLC_PS_VAN_TYPE")
	if role == "scheduler" {
		schedule(root, workers, servers)
		return
	}
	require(role == "worker" || role == "server", "bad DMLC_ROLE %q", role)
	own := nodeHost() + ":" + text("PORT")
	l := listen(own)
	answer := strings.Fields(ask(root, role+" "+own))
	if role == "worker" {
		report("worker sum=%d", push(answer[1:], must(strconv.Atoi(answer[0]))+1))
		return
	}
	serve(l, workers, func(sum int) int {
		report("server sum=%d", sum)
		return sum
	})
}

func schedule(root string, workers, servers int) {
	peers, lines := gather(listen(root), workers+servers)
	var list []string
	for _, line := range lines {
		if endpoint, is := strings.CutPrefix(line, "server "); is {
			list = append(list, endpoint)
		}
	}
	require(len(list) == servers, "%d servers joined, not %d", len(list), servers)
	report("scheduler")
	ranks := map[string]int{}
	for i, c := range peers {
		role, _, _ := strings.Cut(lines[i], " ")
		must(fmt.Fprintln(c, ranks[role], strings.Join(list, " ")))
		ranks[role]++
	}
}

func nodeHost() string {
	if os.Getenv("DMLC_NODE_HOST") != "" {
		return ipv4("DMLC_NODE_HOST")
	}
	for _, addr := range must(net.InterfaceAddrs()) {
		if ip := addr.(*net.IPNet).IP; ip.To4() != nil && !ip.IsLoopback() {
			return ip.String()
		}
	}
	panic("no IPv4 interface")
}
