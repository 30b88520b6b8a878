// Slurm: munged and slurmctld on the login host, and slurmd on each node. It
// uses no cgroups and binds no tasks, so nodes can claim CPUs they do not have.

package clustertest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// bf_interval is short because heterogeneous jobs start only on a backfill
// pass. --mpi=pmix needs a TmpFS of each node's own.
const slurmConf = `ClusterName=test
SlurmctldHost=%[3]s(%[2]s)
SlurmUser=root
AuthInfo=socket=%[1]s/spool/munge.sock
StateSaveLocation=%[1]s/spool/ctld
SlurmdSpoolDir=%[1]s/spool/%%n
SlurmctldPidFile=%[1]s/spool/ctld.pid
SlurmdPidFile=%[1]s/spool/%%n.pid
SlurmctldLogFile=%[1]s/log/slurmctld
SlurmdLogFile=%[1]s/log/%%n
TmpFS=/dev/shm
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
LaunchParameters=use_interactive_step
KillWait=5
ReturnToService=2
GresTypes=gpu
PartitionName=main Nodes=ALL Default=YES State=UP`

const controllerScript = `
	cd "$1"
	mkdir spool/ctld
	mungekey --create --keyfile etc/munge.key
	munged --force --key-file="$1/etc/munge.key" --socket="$1/spool/munge.sock" \
		--pid-file="$1/spool/munge.pid" --seed-file="$1/spool/munge.seed" --log-file="$1/log/munged"
	slurmctld -c -i`

// Slurm wants a GPU to be a device file.
const nodeScript = `
	for k in 0 1 2 3; do ln -s /dev/null /dev/shm/.gpu$k; done
	mkdir "$1/spool/$2"
	slurmd -N "$2"`

// slurmRoot is where the chosen Slurm is unpacked, or "" for the machine's own.
func (c *Cluster) slurmRoot() string {
	if c.options.Slurm == "" || c.options.Slurm == Slurm {
		return ""
	}
	return Tool(c.options.Slurm, "")
}

func (c *Cluster) startSlurm() error {
	nodes := c.hosts[1:]
	conf := []string{fmt.Sprintf(slurmConf, c.state.path, c.Addr(Login), c.host(Login).hostname())}
	if c.options.IPv6 {
		conf = append(conf, "CommunicationParameters=EnableIPv6,DisableIPv4")
	}
	for _, h := range nodes {
		conf = append(conf, fmt.Sprintf("NodeName=%s NodeHostname=%s NodeAddr=%s CPUs=8 Gres=gpu:4", h.name, h.hostname(), c.addr(h, 0)))
	}
	if c.options.SlurmAuth {
		conf = append(conf, "AuthType=auth/slurm", "CredType=cred/slurm")
		if err := c.prepareSlurmAuth(); err != nil {
			return err
		}
	}
	cgroups := "cgroup/v1" // 22.05 cannot do without a plugin
	if c.slurmRoot() != "" {
		cgroups = "disabled"
	}
	err := c.writeFiles(map[string]string{
		"etc/slurm.conf":  strings.Join(append(conf, c.options.SlurmConf...), "\n") + "\n",
		"etc/gres.conf":   "Name=gpu File=/dev/shm/.gpu[0-3]\n",
		"etc/cgroup.conf": "CgroupPlugin=" + cgroups + "\n",
	})
	if err != nil {
		return err
	}

	if _, err := output(c.Command(Login, "sh", "-ec", controllerScript, "sh", c.state.path)); err != nil {
		return err
	}
	// A slurmd that finds no controller waits for seconds before it tries again.
	if !poll(func() bool { return strings.Contains(c.SlurmLogs(), "Running as primary") }) {
		return fmt.Errorf("slurmctld did not start\n%s", c.SlurmLogs())
	}
	for _, h := range nodes {
		if _, err := output(c.Command(h.name, "sh", "-ec", nodeScript, "sh", c.state.path, h.name)); err != nil {
			return err
		}
	}
	allIdle := func() bool {
		states, _ := output(c.Command(Login, "sinfo", "--noheader", "--format=%t %D"))
		return states == fmt.Sprintf("idle %d\n", len(nodes))
	}
	if !poll(allIdle) {
		return fmt.Errorf("the nodes did not all join Slurm\n%s", c.SlurmLogs())
	}
	return nil
}

// prepareSlurmAuth makes the key, and gives each host a /run of its own for its daemon's socket.
func (c *Cluster) prepareSlurmAuth() error {
	for _, h := range c.hosts {
		if _, err := output(c.Command(h.name, "mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")); err != nil {
			return err
		}
	}
	return os.WriteFile(c.file("etc/slurm.key"), []byte(rand.Text()+rand.Text()), 0o600)
}

var submits = regexp.MustCompile(`\b(srun|sbatch|salloc)\b`)

// awaitCompletingJobs lets the last job give back its nodes. srun returns before that, and
// the next job would get other nodes than its test expects. A dead node never finishes, so the wait is short.
func (c *Cluster) awaitCompletingJobs() {
	end := time.Now().Add(5 * time.Second)
	poll(func() bool {
		jobs, _ := output(c.Command(Login, "squeue", "--noheader", "--states=completing"))
		return jobs == "" || time.Now().After(end)
	})
}

// SlurmLogs returns what the daemons have logged, for a failing test to show.
func (c *Cluster) SlurmLogs() string {
	var logs strings.Builder
	files, _ := filepath.Glob(c.file("log/*"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		fmt.Fprintf(&logs, "--- %s\n%s", filepath.Base(file), text)
	}
	return logs.String()
}
