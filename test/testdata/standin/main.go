// Standin is a trainer for what the tests cannot run for real. It reads
// the variables as strictly as the frameworks do, binds its endpoint, exchanges numbers
// with its peers, and prints one line that starts with its host.
//
//	standin dmlc|paddle|paddlerec
package main

import (
	"fmt"
	"log"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("standin: ")
	modes := map[string]func(){"dmlc": dmlc, "paddle": paddle, "paddlerec": paddleRec}
	require(len(os.Args) == 2 && modes[os.Args[1]] != nil, "bad arguments %q", os.Args[1:])
	modes[os.Args[1]]()
}

func require(ok bool, format string, args ...any) {
	if !ok {
		log.Fatalf(format, args...)
	}
}

func must[T any](value T, err error) T {
	require(err == nil, "%v", err)
	return value
}

// notes holds what the report ends with.
var notes string

// note adds those of the variables that are set to the report.
func note(names ...string) {
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			notes += " " + name + "=" + value
		}
	}
}

func report(format string, args ...any) {
	fmt.Printf("%s %s%s\n", must(os.Hostname()), fmt.Sprintf(format, args...), notes)
}

func text(name string) string {
	require(os.Getenv(name) != "", "%s is not set", name)
	return os.Getenv(name)
}

func number(name string) int { return must(strconv.Atoi(text(name))) }

func ipv4(name string) string {
	require(must(netip.ParseAddr(text(name))).Is4(), "%s=%s is not IPv4", name, text(name))
	return text(name)
}

// endpoints reads a list of distinct ip:port, which may be empty.
func endpoints(name string) []string {
	if os.Getenv(name) == "" {
		return nil
	}
	list, seen := strings.Split(text(name), ","), map[string]bool{}
	for _, entry := range list {
		require(must(netip.ParseAddrPort(entry)).Addr().Is4() && !seen[entry], "%s has the bad entry %s", name, entry)
		seen[entry] = true
	}
	return list
}
