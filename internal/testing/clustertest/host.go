// Hosts and their networks. A sleeping process holds each host's namespaces.
// eth0 is 10.77.1.0/24 and eth1 is 10.77.2.0/24, or fd77:1::/64 and fd77:2::/64;
// login has the last number 1, and nodeK has 10+K.

package clustertest

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

type host struct {
	Quirk
	name   string
	number int    // the last part of its addresses
	holder string // the pid, inside the cluster, that holds its namespaces
}

func (h *host) hostname() string { return cmp.Or(h.Hostname, h.name) }

func planHosts(options Options) ([]*host, error) {
	if options.Nodes < 1 || options.Nodes > maxNodes {
		return nil, fmt.Errorf("a test cluster has 1 to %d nodes, not %d", maxNodes, options.Nodes)
	}
	hosts := []*host{{name: Login, number: 1}}
	for k := 1; k <= options.Nodes; k++ {
		hosts = append(hosts, &host{name: fmt.Sprint("node", k), number: 10 + k})
	}
	for name, quirk := range options.Quirks {
		i := slices.IndexFunc(hosts, func(h *host) bool { return h.name == name })
		if i < 0 {
			return nil, fmt.Errorf("a quirk is given for %q, which is not in the test cluster", name)
		}
		hosts[i].Quirk = quirk
	}
	return hosts, nil
}

// host panics on an unknown name, which is a mistake in the test.
func (c *Cluster) host(name string) *host {
	for _, h := range c.hosts {
		if h.name == name {
			return h
		}
	}
	panic(fmt.Sprintf("the test cluster has no host %q", name))
}

// Addr returns a host's address on eth0.
func (c *Cluster) Addr(host string) string { return c.addr(c.host(host), 0) }

// SecondAddr returns a host's address on eth1.
func (c *Cluster) SecondAddr(host string) string { return c.addr(c.host(host), 1) }

func (c *Cluster) addr(h *host, network int) string {
	if c.options.IPv6 {
		return fmt.Sprintf("fd77:%d::%d", network+1, h.number)
	}
	return fmt.Sprintf("10.77.%d.%d", network+1, h.number)
}

// Command returns a command that runs on a host, in Dir. The process that it
// starts is nsenter, which waits for argv and passes on its status but no
// signals. Variables can be appended to its Env.
func (c *Cluster) Command(host string, argv ...string) *exec.Cmd {
	h := c.host(host)
	enter := []string{"nsenter", "--target", h.holder, "--net", "--uts", "--ipc", "--mount", "--wdns=" + c.Dir}
	cmd := c.onSwitch(append(enter, argv...)...)
	// Login shells export it on Red Hat-like systems, and launchers pass it on.
	cmd.Env = append(cmd.Env, "HOSTNAME="+h.hostname())
	return cmd
}

func (c *Cluster) networks() int {
	if c.options.SecondNetwork {
		return 2
	}
	return 1
}

func (c *Cluster) startHosts() error {
	err := c.writeFiles(map[string]string{
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
		"etc/resolv.conf":   "nameserver 127.0.0.1\n", // refuses at once
	})
	if err != nil {
		return err
	}
	for n := range c.networks() {
		// Without snooping, IPv6 finds its neighbours from the first packet on.
		if _, err := output(c.onSwitch("ip", "link", "add", "name", fmt.Sprint("br", n), "up", "type", "bridge", "mcast_snooping",
			"0")); err != nil {
			return err
		}
	}
	for _, h := range c.hosts {
		if err := c.startHost(h); err != nil {
			return err
		}
	}
	return nil
}

const hostScript = `
	hostname "$2"
	mount --bind "etc/hosts.$1" /etc/hosts
	for f in nsswitch.conf resolv.conf; do
		[ ! -e /etc/$f ] || mount --bind etc/$f /etc/$f
	done
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /dev/shm
	mount -t tmpfs tmpfs tmp
	[ ! -d /proc/sys/net/ipv6 ] || echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
	ip link set dev lo up
	sleep infinity >/dev/null 2>&1 &
	echo $! | tee "pid/$1" "pid/$2"`

func (c *Cluster) startHost(h *host) error {
	if err := c.writeFiles(map[string]string{"etc/hosts." + h.name: c.hostsFile(h)}); err != nil {
		return err
	}
	pid, err := output(c.onSwitch("unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", hostScript, "sh", h.name, h.hostname()))
	if err != nil {
		return err
	}
	h.holder = strings.TrimSpace(pid)

	if h.PrivateNetwork != "" {
		if err := c.plug(h, "priv0", h.PrivateNetwork, "nomaster"); err != nil {
			return err
		}
	}
	prefix := "/24"
	if c.options.IPv6 {
		prefix = "/64"
	}
	for n := range c.networks() {
		if err := c.plug(h, fmt.Sprint("eth", n), c.addr(h, n)+prefix, fmt.Sprint("master br", n)); err != nil {
			return err
		}
	}
	return nil
}

// plug gives a host an interface whose other end is on the switch. It waits
// for the link, which the kernel may take a second to notice by itself.
func (c *Cluster) plug(h *host, device, cidr, master string) error {
	_, err := output(c.onSwitch("sh", "-ec", `
		holder=$1 device=$2 port=$2-$1 cidr=$3 master=$4
		on_host() { nsenter --target "$holder" --net "$@"; }
		ip link add name "$port" type veth peer name "$device" netns "$holder"
		ip link set dev "$port" $master up
		on_host ip address add "$cidr" dev "$device"
		on_host ip link set dev "$device" up
		for _ in $(seq 500); do
			ip link show dev "$port" | grep -q 'state UP' &&
				on_host ip link show dev "$device" | grep -q 'state UP' && exit
			sleep 0.01
		done
		exit 1`, "sh", h.holder, device, cidr, master))
	return err
}

func (c *Cluster) hostsFile(owner *host) string {
	lines := []string{"127.0.0.1 localhost", "::1 localhost"}
	for _, h := range c.hosts {
		switch {
		case h == owner:
			lines = append(lines, cmp.Or(h.OwnAddr, c.addr(h, 0))+" "+h.hostname())
		case !h.Unlisted:
			lines = append(lines, c.addr(h, 0)+" "+h.hostname())
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
