// Package owner finds out whether the other end of a connection runs as the same
// user, with no secret that the user has to set. Three things can vouch for that:
// the kernel, the daemon with which Slurm authenticates, and a file in a shared home.
package owner

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// Peer is what the kernel says of a connection's other end.
type Peer int

// A peer is Unknown if it is in another network namespace, as on another node, or has gone.
const (
	Unknown Peer = iota
	SameUser
	OtherUser
)

// overflowUID stands for every user whom a user namespace does not map.
const overflowUID = 65534

// Kernel returns a function that asks about a connection's peer, or nil where the
// kernel cannot tell users apart. A server's socket has a user only once it is accepted.
//
// Whether the kernel can tell is settled here, on a socket of our own, so that no peer has a say in it.
func Kernel() func(net.Conn) Peer {
	own, ok := ownUID()
	if !ok || own == overflowUID {
		return nil
	}
	return func(c net.Conn) Peer {
		peer, ok := lookUp(addrPort(c.RemoteAddr()), addrPort(c.LocalAddr()))
		switch {
		// Without such a connection the kernel answers with a listener, and a closed one has uid 0.
		case !ok || peer.State != unix.BPF_TCP_ESTABLISHED || peer.Inode == 0:
			return Unknown
		case peer.UID == own:
			return SameUser
		}
		return OtherUser
	}
}

// ownUID returns the uid that the kernel shows for our own sockets.
var ownUID = sync.OnceValues(func() (uid uint32, ok bool) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	defer func() { _ = unix.Close(fd) }()
	loopback := [4]byte{127, 0, 0, 1}
	if unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}) != nil || unix.Listen(fd, 0) != nil {
		return 0, false
	}
	name, err := unix.Getsockname(fd)
	if err != nil {
		return 0, false
	}
	local := netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(name.(*unix.SockaddrInet4).Port))
	own, ok := lookUp(local, netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
	return own.UID, ok
})

func addrPort(end net.Addr) netip.AddrPort {
	tcp := end.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port())
}

// These are inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg of sock_diag(7).
type (
	socketID struct {
		LocalPort, RemotePort [2]byte // big-endian
		LocalAddr, RemoteAddr [16]byte
		_                     uint32
		Cookie                [2]uint32
	}
	diagRequest struct {
		Header           unix.NlMsghdr
		Family, Protocol uint8
		_                [2]byte
		States           uint32
		ID               socketID
	}
	diagReply struct {
		Header     unix.NlMsghdr
		_, State   uint8
		_          [2]byte
		ID         socketID
		_          [3]uint32
		UID, Inode uint32
	}
)

// lookUp asks for one TCP socket. To read them all from /proc would take thousands of times longer.
func lookUp(local, remote netip.AddrPort) (reply diagReply, ok bool) {
	const all = ^uint32(0)
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: all, ID: socketID{Cookie: [2]uint32{all, all}}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.LocalAddr[:], local.Addr().AsSlice())
	copy(request.ID.RemoteAddr[:], remote.Addr().AsSlice())

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, false
	}
	defer func() { _ = unix.Close(fd) }()
	data, _ := binary.Append(nil, binary.NativeEndian, request) // it has a fixed size
	if unix.Sendto(fd, data, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return reply, false
	}
	data = make([]byte, 512)
	n, _, err := unix.Recvfrom(fd, data, unix.MSG_DONTWAIT) // the kernel answers within the send
	if err != nil || binary.Read(bytes.NewReader(data[:n]), binary.NativeEndian, &reply) != nil {
		return reply, false
	}
	return reply, reply.Header.Type == unix.SOCK_DIAG_BY_FAMILY
}
