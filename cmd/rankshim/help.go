package main

// --help and --version. The man page and the completions are made from the help.

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/framework"
	"github.com/rankshim/rankshim/internal/gpu"
)

// version is set by scripts/release.
var version string

const helpHead = `Usage: rankshim [flags] [--KEY=value ...] [--] COMMAND [ARG ...]

Starts distributed training. Under srun, mpirun or no launcher, it has all ranks
meet, and runs COMMAND with RANK, WORLD_SIZE, LOCAL_RANK, MASTER_ADDR and
MASTER_PORT set. An upper-case --KEY=value reaches COMMAND as a variable.
Everything from COMMAND on belongs to COMMAND. Through a link named torchrun,
rankshim takes torchrun's command line.
`

const helpTail = `
Variables:
  A flag that takes one value or none has a twin: --log-dir is RANKSHIM_LOG_DIR.
  RANKSHIM_FRAMEWORK lists frameworks. RANKSHIM_OVERRIDES holds more overrides.
  With RANKSHIM_SECRET, ranks prove to each other that they know it.

Exit status:
  The trainer's, or 128 plus its signal; 124 after --hang-timeout, 125 if
  rankshim fails, 126 if COMMAND cannot run, 127 if it is not found.

Examples:
  srun rankshim -- python train.py
  mpirun rankshim --LR=0.01 -- ./trainer
  srun rankshim --check
  rankshim --status 1234
  rankshim --nproc-per-node=gpu -- python train.py
  srun rankshim --config run.yaml --set model.depth=24 -- python train.py
  srun rankshim --framework=dmlc --servers=2 -- python train.py
`

func describe(f *flags) error {
	if f.Help.value && f.torchrun != nil {
		return describeTorchrun()
	} else if f.Help.value {
		return output(help())
	}
	build := "with NVML"
	if !gpu.NVML {
		build = "static, without NVML"
	}
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = strings.Trim(info.Main.Version, "()")
	}
	return output(fmt.Sprintf("rankshim %s (%s/%s, %s)\n", version, runtime.GOOS, runtime.GOARCH, build))
}

func help() string {
	text := helpHead
	for _, f := range new(flags).declare() {
		if f.group() != "" {
			text += "\n" + f.group() + ":\n"
		}
		text += fmt.Sprintf("  %-28s %s\n", "--"+f.name+" "+f.arg(), f.help())
	}
	return text + "\nLaunchers:\n  " + strings.Join(bootstrap.Launchers(), " ") + "\n" +
		"\nFrameworks:\n  " + strings.Join(framework.Names(), " ") + "\n" + helpTail
}
