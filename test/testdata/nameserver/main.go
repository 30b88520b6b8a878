// Nameserver answers every IPv4 question on 127.0.0.3 with the address given. On
// 127.0.0.2 it takes questions and never answers, as a dead server does.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"os"
)

func main() {
	dead, err := net.ListenPacket("udp", "127.0.0.2:53")
	if err != nil {
		log.Fatal(err)
	}
	defer dead.Close()
	live, err := net.ListenPacket("udp", "127.0.0.3:53")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("serving")
	for {
		const header, typeA = 12, 1
		query := make([]byte, 512)
		_, from, err := live.ReadFrom(query)
		if err != nil {
			log.Fatal(err)
		}
		end := header + bytes.IndexByte(query[header:], 0) + 5 // the name, its type and its class
		reply := append([]byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
		if query[end-3] == typeA {
			reply[7] = 1
			reply = append(reply, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 60, 0, 4)
			reply = append(reply, net.ParseIP(os.Args[1]).To4()...)
		}
		_, _ = live.WriteTo(reply, from)
	}
}
