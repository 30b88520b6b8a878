// MPI launchers. They reach other hosts through a stand-in for ssh which, like
// ssh, runs its command in a shell, a new session and a fresh environment.

package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const remoteShell = `#!/bin/bash
while [[ $1 == -* ]]; do shift; done # ssh's flags, such as -x
read -r holder <"%s/$1" || exit 255
exec nsenter --target "$holder" --net --uts --ipc --mount --wdns="%s" \
	env -i %s setsid --fork --wait bash --norc -c "${*:2}"
`

func (c *Cluster) writeRemoteShell() error {
	env := "'" + strings.Join(c.environ(), "' '") + "'"
	// A child writes it: while we held it open, any fork of ours would make
	// it "text file busy".
	script := fmt.Sprintf(remoteShell, c.file("pid"), c.Dir, env)
	_, err := output(c.onSwitch("sh", "-ec", `printf %s "$1" >"$2"; chmod 755 "$2"`, "sh", script, c.RemoteShell()))
	return err
}

// RemoteShell returns the path of the cluster's ssh: RemoteShell HOST COMMAND.
func (c *Cluster) RemoteShell() string { return c.file("etc/rsh") }

// Mpirun returns the start of a shell command that launches one rank for each
// slot, given as "node1:2". More options, such as -n, may follow it. With no
// hosts, the launcher uses the enclosing Slurm allocation, or else its own host.
func (c *Cluster) Mpirun(t testing.TB, flavour Component, hostsWithSlots ...string) string {
	t.Helper()
	Need(t, flavour)
	const openMPI = " --allow-run-as-root --bind-to none --oversubscribe"
	hosts := strings.Join(hostsWithSlots, ",")
	var launcher, remote string
	switch flavour {
	case OpenMPI4:
		launcher = "mpirun.openmpi" + openMPI
		remote = " --mca plm_rsh_agent " + c.RemoteShell() + " -H " + hosts
	case OpenMPI416:
		launcher = Tool(flavour, "bin/mpirun") + openMPI
		remote = " --mca plm_rsh_agent " + c.RemoteShell() + " -H " + hosts
	case OpenMPI5:
		// Its launch threads can miss the exit of a short-lived rank, and mpirun then never ends.
		launcher = Tool(flavour, "bin/mpirun") + openMPI + " --prtemca odls_base_max_threads 0"
		remote = " --prtemca plm_ssh_agent " + c.RemoteShell() + " -H " + hosts
	case MPICH5, MVAPICH4:
		launcher = Tool(flavour, "bin/mpiexec")
		remote = " -launcher ssh -launcher-exec " + c.RemoteShell() + " -hosts " + hosts
	case IntelMPI:
		launcher = "env I_MPI_ROOT=" + Tool(flavour, "") + " " + Tool(flavour, "bin/mpiexec.hydra")
		remote = " -bootstrap ssh -bootstrap-exec " + c.RemoteShell() + " -machinefile " + c.machineFile(t, hostsWithSlots)
	default:
		t.Fatalf("%s is not an MPI", flavour)
	}
	if len(hostsWithSlots) == 0 {
		return launcher
	}
	return launcher + remote
}

// machineFile is for Intel MPI, whose -hosts takes no slot counts.
func (c *Cluster) machineFile(t testing.TB, hostsWithSlots []string) string {
	t.Helper()
	file := filepath.Join(c.newJobDir(t), "machines")
	if err := os.WriteFile(file, []byte(strings.Join(hostsWithSlots, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

// BuildMPI compiles a C program against one MPI and returns its path.
func BuildMPI(t testing.TB, flavour Component, source string) string {
	t.Helper()
	Need(t, flavour)
	if flavour == OpenMPI4 {
		return compile(t, "mpicc.openmpi", programName(source), source)
	}
	headers, library := Tool(flavour, "include"), "-lmpi"
	if flavour == IntelMPI {
		// Its runtime package has no headers, but it shares MPICH's interface.
		Need(t, MPICH5)
		headers, library = Tool(MPICH5, "include"), "-l:libmpi.so.12"
	}
	lib := Tool(flavour, "lib")
	return compile(t, "gcc", programName(source), source, "-I"+headers, "-L"+lib, "-Wl,-rpath,"+lib, "-Wl,--allow-shlib-undefined", library)
}
