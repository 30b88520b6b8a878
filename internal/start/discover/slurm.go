package discover

// Slurm: the server is on the first node of the step, which need not run rank 0.
//
// Node lists hold NodeNames, which need not resolve. So ask the resolver, then
// what Slurm has left on this node, and only then scontrol, which containers
// lack and which loads the controller. If nothing knows the first node, that
// node finds so too, and all move on to the next.

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/rendezvous"
)

func viaSlurm(s *search) (*Route, error) {
	tried := s.ID.Nodes[:min(len(s.ID.Nodes), 4)]
	for i, node := range tried {
		mine := node == s.ID.Node
		addrs := findNode(s.ctx, node)
		if len(addrs) == 0 {
			continue
		}
		p := &Route{Way: "Slurm's node " + node, Job: "slurm" + s.ID.Job, Point: rendezvous.Point{Name: node, Host: mine}}
		if i > 0 { // a skipped node that can resolve its own name waits there instead
			p.Point.Hint = "nothing here has an address for " + hostlist.Fold(tried[:i]) + ", so use --rendezvous-dir"
		}
		if !mine {
			p.Point.Hosts = addrs
			// The name may lead to a network that this node is not on.
			p.Point.More = func(ctx context.Context) []string { return nodeAddrs(ctx, node) }
		}
		return p, nil
	}
	return nil, NoWay{fmt.Errorf("neither the resolver, slurm.conf nor scontrol has an address for %s", hostlist.Fold(tried))}
}

// findNode waits for a slow resolver only if Slurm has no answer either.
func findNode(ctx context.Context, node string) []string {
	soon, cancel := context.WithTimeout(ctx, network.SlowLookup)
	defer cancel()
	addrs := network.Resolve(soon, node)
	slow := soon.Err() != nil
	if len(addrs) == 0 {
		addrs = nodeAddrs(ctx, node)
	}
	if len(addrs) == 0 && slow {
		addrs = network.Resolve(ctx, node)
	}
	return addrs
}

// nodeAddrs returns the addresses by which Slurm itself reaches node.
func nodeAddrs(ctx context.Context, node string) []string {
	for _, source := range []func() string{
		func() string { return aliasAddr(os.Getenv("SLURM_NODE_ALIASES"), node) },
		func() string { return confAddr(node) },
		func() string { return scontrolAddr(ctx, node) },
		func() string { return launchAddr(node) },
	} {
		if name := source(); name != "" {
			if addrs := network.Resolve(ctx, name); len(addrs) > 0 {
				return addrs
			}
		}
	}
	return nil
}

// launchAddr is for dynamic nodes, which are in no file. It gives srun's address if
// srun runs on node, as it does in a batch script on the job's first node.
func launchAddr(node string) string {
	nodes, _ := hostlist.Expand(os.Getenv("SLURM_JOB_NODELIST"))
	if len(nodes) > 0 && nodes[0] == node && (os.Getenv("ENVIRONMENT") == "BATCH" || os.Getenv("HOSTNAME") == node) {
		return os.Getenv("SLURM_LAUNCH_NODE_IPADDR")
	}
	return ""
}

// aliasAddr reads the addresses of cloud nodes: "n1:[10.0.0.1]:host1,n2:...".
func aliasAddr(aliases, node string) string {
	for alias := range strings.SplitSeq(aliases, ",") {
		if rest, ok := strings.CutPrefix(alias, node+":"); ok && strings.Contains(rest, ":") {
			return strings.Trim(rest[:strings.LastIndex(rest, ":")], "[]")
		}
	}
	return ""
}

func confAddr(node string) string {
	for line := range slurm.ConfLines() {
		if addr := lineAddr(line, node); addr != "" {
			return addr
		}
	}
	return ""
}

func scontrolAddr(ctx context.Context, node string) string {
	out, _ := slurm.RunContext(ctx, "scontrol", "show", "node", node) // there are other sources
	return lineAddr(out, node)
}

// lineAddr reads "NodeName=n[1-2] NodeAddr=10.0.0.[1-2]", from either source.
func lineAddr(line, node string) string {
	list := func(key string) []string {
		for _, field := range strings.Fields(line) {
			if k, value, _ := strings.Cut(field, "="); strings.EqualFold(k, key) {
				names, _ := hostlist.Expand(strings.Trim(value, `"`))
				return names
			}
		}
		return nil
	}
	i := slices.Index(list("NodeName"), node)
	for _, key := range []string{"NodeAddr", "NodeHostname"} {
		if addrs := list(key); i >= 0 && i < len(addrs) {
			return addrs[i]
		}
	}
	return ""
}
