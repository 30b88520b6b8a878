package torchrun

// How many nodes there are, which one this is, and how they find each other.
// torchrun knows nothing of launchers, so Slurm's numbers are used only where the
// line gives none and the step fits it, or where rankshim starts the step itself.

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	staticPort = 29500 // torchrun's defaults
	c10dPort   = 29400
)

type nodes struct {
	step   bootstrap.Identity // empty unless srun started us
	runID  string
	static bool  // the user numbers the nodes
	isHost *bool // of a c10d endpoint, if the user says
}

func (l *Launch) hasSpares() bool { return l.SpareNodes >= 0 && !l.DryRun }

// countNodes settles Nodes, which stays 0 if the line does not say.
func (l *Launch) countNodes() error {
	given := l.line["nnodes"]
	first, last, ranged := strings.Cut(given.text, ":")
	l.take("nnodes", value{given.source, first})
	least, most := l.Nodes, l.Nodes
	if ranged {
		most, _ = words.Int(last, least, 1<<20)
	}
	if l.has("standalone") && least <= 1 {
		l.Nodes, least, most = 1, 1, 1
	}
	if least == 1 && l.step.Size <= 1 && l.meetsOnLoopback() { // no other node can join
		l.Nodes, most = 1, min(most, 1)
	}
	allocation, _ := hostlist.Expand(os.Getenv("SLURM_JOB_NODELIST"))
	switch size, usable := l.step.Size, len(allocation)-l.SpareNodes; {
	case most < least:
		return fmt.Errorf("%s is not a number, or a range such as 1:4", given)
	case l.has("standalone") && least > 1:
		return fmt.Errorf("--standalone is for one node, but %s; remove one of them", given)
	case l.hasSpares() && size == 0 && usable > 0 && usable < least:
		return fmt.Errorf("the line asks for %d nodes, but the spares leave %d of the job's %d; lower --nnodes, or leave it out",
			least, usable, len(allocation))
	case l.hasSpares() && size == 0: // nodes beyond --nnodes are spares too
		l.Set("max-restarts", "", strconv.Itoa(l.MaxRestarts))
		l.Nodes, l.SpareNodes = 0, l.SpareNodes+max(usable-cmp.Or(most, usable), 0)
	case l.hasSpares(), least < most && least <= size && size <= most:
		l.Nodes = size
		if least < most {
			l.Notes = append(l.Notes, fmt.Sprintf("%s runs on the %d node(s) that srun started, and that number will not change",
				given, size))
		}
	case least < most:
		return fmt.Errorf("%s is refused: rankshim's jobs are not elastic; "+
			"give one number, have srun start from %d to %d tasks, or use the real torchrun", given, least, most)
	case least == 0 && size > 1 && l.step.Rank == 0:
		l.Notes = append(l.Notes, fmt.Sprintf("with no --nnodes, each of srun's %d tasks runs a separate job; "+
			"for one job, add --nnodes=%[1]d", size))
	}
	return nil
}

func (l *Launch) meetsOnLoopback() bool {
	host := cmp.Or(l.line["rdzv-endpoint"].text, "localhost")
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return l.line["rdzv-backend"].text == "c10d" && (host == "localhost" || network.IsLoopback(strings.Trim(host, "[]")))
}

func (l *Launch) takeNodes() error {
	_, _ = os.Unsetenv("MASTER_ADDR"), os.Unsetenv("MASTER_PORT") // torchrun goes by its options alone
	self := bootstrap.Self()
	self.Launcher = l.Launcher
	if id, err := bootstrap.Detect(self); err == nil && id.Traits().SlurmStep {
		l.step = id
	}
	backend, endpoint := cmp.Or(l.line["rdzv-backend"].text, "static"), l.line["rdzv-endpoint"]
	switch err := l.countNodes(); {
	case err != nil || l.has("standalone"):
		return err
	case backend != "static" && backend != "c10d":
		return fmt.Errorf("%s is refused: rankshim has a rendezvous of its own; use c10d, with one of the job's nodes as --rdzv-endpoint",
			l.line["rdzv-backend"])
	}
	l.runID, l.static = l.line["rdzv-id"].text, backend == "static"
	several, addr, port := l.Nodes > 1, l.line["master-addr"], l.line["master-port"]
	if l.static && !l.hasSpares() {
		l.take("node-rank", l.line["node-rank"])
	}
	switch {
	case !l.static && !several, !several && endpoint.text == "" && port.text == "":
		addr, port = value{}, value{} // torchrun picks a free port too
	case endpoint.text != "" || !l.static:
		addr, port = endpoint, value{endpoint.source + "'s port", ""}
		if host, number, err := net.SplitHostPort(endpoint.text); err == nil {
			addr.text, port.text = host, number
		}
		if addr.text == "" && endpoint.text != "" {
			return fmt.Errorf("%s has no host; if that is a shell variable, it is empty", endpoint)
		}
	}
	if !l.hasSpares() && (!several || !l.bySlurm()) { // Slurm's rank 0 need not be on that host
		l.take("master-addr", addr)
	}
	if port.text != "0" || several {
		l.take("master-port", port)
	}
	return l.takeRendezvousConf(l.line["rdzv-conf"])
}

// takeRendezvousConf passes over the keys that tune torchrun's own store.
func (l *Launch) takeRendezvousConf(conf value) error {
	for item := range strings.FieldsFuncSeq(conf.text, func(r rune) bool { return r == ',' }) {
		key, text, _ := strings.Cut(item, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		isHost, isBool := words.Bool(text)
		switch {
		case text == "" || key == "is_host" && !isBool:
			return fmt.Errorf("%s is not a list such as join_timeout=600,is_host=1", conf)
		case key == "join_timeout" || key == "timeout":
			l.Set("timeout", conf.source+" "+key, text)
		case key == "is_host":
			l.isHost = &isHost
		}
	}
	return nil
}

func (l *Launch) bySlurm() bool {
	return l.step.Size == max(l.Nodes, 1) && (l.Nodes <= 1 || l.NodeRank < 0)
}

// numberNode settles this node's number, where Slurm does not.
func (l *Launch) numberNode(limit waiting.Limit) (err error) {
	if l.bySlurm() {
		return nil
	}
	l.Launcher = "none"
	if l.Nodes <= 1 {
		return nil
	}
	if err := network.CheckName("the master's address", l.MasterAddr); err != nil {
		return err
	}
	port := c10dPort
	if l.static {
		port = staticPort
	}
	l.MasterAddr, l.MasterPort = cmp.Or(l.MasterAddr, "127.0.0.1"), cmp.Or(l.MasterPort, port)
	if !l.static && l.NodeRank < 0 && !l.DryRun {
		host, _ := os.Hostname()
		l.NodeRank, err = takeNumber(node{Host: l.MasterAddr, Port: l.MasterPort, Nodes: l.Nodes, Job: l.runID, Secret: l.Secret,
			Node: host, IsHost: l.isHost}, limit)
	}
	l.NodeRank = max(l.NodeRank, 0)
	return err
}
