package main

// What standing in for torchrun needs from the machine: this node's number, and a
// folder for the logs.

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/numbering"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const (
	staticPort = "29500" // torchrun's defaults
	c10dPort   = "29400"
)

// startAsTorchrun does what must come before the rendezvous. A mistake in the line
// ends it, since the line may not say where the other nodes are.
func startAsTorchrun(f *flags, problem error, limit waiting.Limit) error {
	if problem == nil {
		problem = numberTorchrunNode(f, limit)
	}
	if problem == nil {
		problem = keepTorchrunLogs(f)
	}
	return problem
}

// numberTorchrunNode settles this node's number. torchrun knows nothing of launchers,
// so Slurm's numbers are used only where the line gives none and the step fits it.
func numberTorchrunNode(f *flags, limit waiting.Limit) (err error) {
	t, nodes := f.torchrun, max(f.Nnodes.value, 1)
	_, _ = os.Unsetenv("MASTER_ADDR"), os.Unsetenv("MASTER_PORT") // torchrun goes by its options alone
	self := bootstrap.Self()
	self.Launcher = f.Launcher.value
	id, unknown := bootstrap.Detect(self)
	if unknown == nil && id.Traits().SlurmStep && id.Size == nodes && (nodes == 1 || !f.NodeRank.valid) {
		if nodes > 1 { // the endpoint need not be on rank 0's node
			f.MasterAddr.value = os.Getenv(twin("master-addr"))
		}
		return nil
	}
	f.Launcher.value = "none"
	if nodes == 1 {
		return nil
	}
	if !f.MasterPort.valid {
		port := c10dPort
		if t.static {
			port = staticPort
		}
		f.MasterPort.take("", port)
	}
	f.MasterAddr.value = cmp.Or(strings.Trim(f.MasterAddr.value, "[]"), "127.0.0.1")
	if !t.static && !f.NodeRank.valid && !f.DryRun.value {
		f.NodeRank.value, err = numbering.Take(numbering.Request{
			Host: f.MasterAddr.value, Port: f.MasterPort.value, Nodes: nodes, Job: t.RunID, Secret: f.Secret, Node: self.Hostname, IsHost: t.isHost,
		}, limit)
	}
	f.NodeRank.valid = true
	return err
}

// keepTorchrunLogs gives --redirects and --tee a temporary folder, as torchrun does.
func keepTorchrunLogs(f *flags) (err error) {
	t := f.torchrun
	switch {
	case f.LogDir.value == os.DevNull:
		f.LogDir.value = ""
	case f.LogDir.value != "" || f.DryRun.value || !t.Redirects.Any() && !t.Tee.Any():
	default:
		if f.LogDir.value, err = os.MkdirTemp("", "torchelastic_"); err != nil {
			return fmt.Errorf("--redirects and --tee need a folder for the logs: %w; give --log-dir", err)
		}
		if t.Redirects.Any() {
			f.notes = append(f.notes, "redirected output is in "+os.TempDir()+"/torchelastic_* on each node; --log-dir chooses the place")
		}
	}
	return nil
}
