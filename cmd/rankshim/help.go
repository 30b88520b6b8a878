package main

// --help and --version. The man page and the completions are made from --help --verbose.

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/sys/gpu"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// version is set by scripts/release.
var version string

const helpHead = `Usage: rankshim [flags] [--PATH=value ...] [--] COMMAND [ARG ...]

Starts distributed training under srun, mpirun or no launcher. It waits for all
ranks, then runs COMMAND with RANK, WORLD_SIZE, LOCAL_RANK, MASTER_ADDR and
MASTER_PORT set. The usual job needs no flag.

Examples:
  srun rankshim -- python train.py                  # the usual job
  rankshim --nproc-per-node=gpu -- python train.py  # one machine, all its GPUs
  srun rankshim --check                             # test an allocation
  rankshim --status 1234                            # what is job 1234 doing?
  mpirun rankshim --LR=0.01 -- ./trainer            # also set LR=0.01
  srun rankshim --optim.lr=3e-4 -- python train.py --config run.yaml
  srun rankshim --hang-timeout=5m --max-restarts=3 -- python train.py

--PATH=value changes a key of the YAML, JSON or TOML file that COMMAND names,
and gives it a copy beside that file. An upper-case --KEY=value also sets KEY.
Run through a link named torchrun, rankshim accepts torchrun's command line.
`

const helpTail = `
Environment:
  A flag can also be set by a variable: RANKSHIM_LOG_DIR sets --log-dir.
  There is none for --help, --version, --env, --set, --lock or --role-command.
  RANKSHIM_FRAMEWORK is a comma-separated list. RANKSHIM_OVERRIDES holds more
  overrides. If RANKSHIM_SECRET is set, only ranks that know it can join.

Exit status:
  COMMAND's own, or 128 plus the signal that ended it; 124 after --hang-timeout,
  125 if rankshim fails, 126 if COMMAND cannot run, 127 if it is not found.
`

func describe(f *flags.Settings) error {
	if f.Help {
		return output(help(f.Verbose))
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

func help(all bool) string {
	var rows []string
	heading := ""
	for _, f := range flags.All() {
		heading = cmp.Or(f.Group(), heading)
		if !all && !f.Everyday() {
			continue
		}
		if heading != "" { // it ends the column, so each group is only as wide as its own flags
			rows, heading = append(rows, "\n"+heading+":"), ""
		}
		rows = append(rows, "  "+strings.TrimSpace("--"+f.Name+" "+f.Arg())+"\t"+f.Help())
	}
	text := helpHead + words.Table(rows)
	if !all {
		return text + "\nFor every flag, the variables and the exit statuses: rankshim --help --verbose\n"
	}
	return text + "\nLaunchers:\n  " + strings.Join(bootstrap.Launchers(), " ") + "\n" +
		"\nFrameworks:\n  " + strings.Join(framework.Names(), " ") + "\n" + helpTail
}
