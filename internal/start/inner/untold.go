package inner

// Launchers that rankshim cannot tell anything. They pass only if the user has told them.

import (
	"fmt"
	"path/filepath"
	"slices"
)

var (
	deepspeed  = untold([]string{"no_ssh"}, "deepspeed", "ds", "deepspeed.launcher.runner")
	horovod    = untold(nil, "horovodrun")
	paddle     = untold([]string{"nnodes", "ips", "master", "servers"}, "paddle.distributed.launch", "fleetrun")
	colossalAI = untold(nil, "colossalai run")
	composer   = untold([]string{"world_size"}, "composer")
)

// untold takes the options that show that the user has told the launcher.
func untold(toldBy []string, names ...string) kind {
	return kind{
		names: names,
		bare:  []string{"no_ssh", "no_python", "no_local_rank", "module", "force_multi"},
		check: func(l *Launcher, _ Node, _ int) (string, error) {
			if l.has(toldBy...) {
				return "", nil
			}
			return "", l.cannotBeTold()
		},
	}
}

// schedulers start tasks, each of which would inherit this one's rank.
var schedulers = kind{names: []string{"srun", "mpirun", "mpiexec", "mpirun.openmpi", "mpiexec.hydra", "jsrun", "aprun"}}

// StartsTasks is true of srun and the like, which go before rankshim.
func (l *Launcher) StartsTasks() bool { return l.kind == &schedulers }

// Misplaced is the refusal for such a launcher, unless its tasks run a rankshim of their own.
func (l *Launcher) Misplaced() error {
	if slices.ContainsFunc(l.rest, func(word string) bool { return filepath.Base(word) == "rankshim" }) {
		return nil
	}
	for _, value := range l.options { // a bare option may have taken it for its value
		if filepath.Base(value) == "rankshim" {
			return nil
		}
	}
	return fmt.Errorf("rankshim goes after %s and its flags, or every task would get one rank: %[1]s FLAGS rankshim -- COMMAND. "+
		"If those tasks are not the trainer, add --launcher=none", l.Name)
}
