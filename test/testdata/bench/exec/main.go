// Exec is the least that a Go wrapper can do, if it can use the network.
package main

import (
	_ "net"
	"os"
	"syscall"
)

func main() { _ = syscall.Exec(os.Args[1], os.Args[1:], os.Environ()) }
