package inner

// accelerate launch takes the job's shape only as options. Those win over its config file,
// which is most often written for one machine, and so gives the number of workers on each.

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/sys/words"
)

var accelerate = kind{
	names: []string{"accelerate launch", "accelerate-launch", "accelerate.commands.launch", "accelerate.commands.accelerate_cli launch"},
	bare: []string{
		"h", "help", "q", "quiet", "debug", "m", "module", "no_python", "cpu", "multi_gpu", "tpu", "same_network", "enable_cpu_affinity",
		"use_deepspeed", "use_fsdp", "use_parallelism_config", "use_megatron_lm", "downcast_bf16", "fp8_use_autocast_during_eval",
		"dynamo_use_fullgraph", "dynamo_use_dynamic", "dynamo_use_regional_compilation", "tpu_cluster", "no_tpu_cluster", "tpu_use_sudo",
	},
	check: checkAccelerate,
	tell: func(l *Launcher, _ *environ.Env, s Shape) (added []string) {
		addr := s.MasterAddr
		if strings.Contains(addr, ":") && !slices.Contains(l.added, "--cpu") { // it goes before a port, for torchrun
			addr = "[" + addr + "]"
		}
		for _, option := range [][2]string{
			{"num_machines", strconv.Itoa(s.Nodes)}, {"machine_rank", strconv.Itoa(s.Rank)},
			{"num_processes", strconv.Itoa(s.Nodes * l.perNode)},
			{"main_process_ip", addr}, {"main_process_port", environ.Number(s.MasterPort)},
		} {
			if !l.has(option[0]) {
				added = append(added, "--"+option[0], option[1])
			}
		}
		return append(added, l.added...)
	},
}

// modes are the options that choose how accelerate starts its workers, in place of the config's distributed_type.
var modes = []string{"multi_gpu", "use_fsdp", "use_deepspeed", "use_megatron_lm", "tpu"}

func checkAccelerate(l *Launcher, n Node, nodes int) (warning string, refusal error) {
	warning, refusal = l.checkCount("--num_machines", l.options["num_machines"], nodes)
	if refusal != nil {
		return "", refusal
	}
	if l.Buried && (l.has("machine_rank") || slices.ContainsFunc(l.rest, isShellVariable)) { // the script tells it, or may
		return warning, nil
	} else if l.Buried {
		return "", fmt.Errorf("%s is inside a script, where it cannot be told the job's nodes, so each would train alone; "+
			"write rankshim -- %[1]s ..., or give it "+
			"--num_machines $NNODES --machine_rank $NODE_RANK --main_process_ip $MASTER_ADDR --main_process_port $MASTER_PORT and --num_processes%s", l.Name, separately)
	}
	file, config, err := l.accelerateConfig(n)
	if err != nil {
		return "", fmt.Errorf("%s cannot be told the job's nodes without its config: %w%s", l.Name, err, separately)
	}
	mode := config["distributed_type"]
	if l.has(modes...) {
		mode = "an option's"
	}
	byShell := cmp.Or(l.options["deepspeed_multinode_launcher"], "standard")
	switch {
	case l.has("mpirun_hostfile"), strings.Contains(config["mpirun_config"], "hostfile"), byShell != "standard" && byShell != "nossh":
		return "", fmt.Errorf("%s would start every node from each node; "+
			"remove its host file and multinode launcher, or run it once, without srun or mpirun%s", l.Name, separately)
	case l.has("deepspeed_multinode_launcher"):
	case l.has("use_deepspeed") || mode == "DEEPSPEED": // by default it would use pdsh
		l.added = append(l.added, "--deepspeed_multinode_launcher", "standard")
	case n.NoAccelerator && !l.has("cpu") && slices.Contains([]string{"", "NO", "false", "MULTI_CPU"}, mode): // it overwrites ACCELERATE_USE_CPU
		l.added = append(l.added, "--cpu")
		if file != "" && !l.has("config_file") { // with --cpu it would skip its default config
			l.added = append(l.added, "--config_file", file)
		}
	}
	return warning, l.countAccelerateWorkers(n, config, nodes)
}

func isShellVariable(word string) bool {
	return strings.HasPrefix(word, "$") && !strings.Contains(word, "@")
}

// accelerateConfig returns no file if there is none.
func (l *Launcher) accelerateConfig(n Node) (file string, values map[string]string, err error) {
	file = l.options["config_file"]
	if file != "" {
		values, err = n.Config(file)
		return file, values, err
	}
	cache := cmp.Or(n.Env.Get("XDG_CACHE_HOME"), filepath.Join(n.Env.Get("HOME"), ".cache"))
	file = filepath.Join(cmp.Or(n.Env.Get("HF_HOME"), filepath.Join(cache, "huggingface")), "accelerate", "default_config.yaml")
	values, err = n.Config(file)
	if err != nil || l.has("cpu") {
		return "", nil, nil
	}
	return file, values, nil
}

func (l *Launcher) countAccelerateWorkers(n Node, config map[string]string, nodes int) error {
	if given := l.options["num_processes"]; given != "" {
		if total, _ := words.Int(given, 1, 1<<20); total%nodes != 0 && !l.has("num_machines") {
			return fmt.Errorf("%s has --num_processes=%s, which counts all nodes' workers, and %d nodes cannot share that evenly; "+
				"remove it%s", l.Name, given, nodes, separately)
		}
		return nil
	}
	total, _ := words.Int(config["num_processes"], 1, 1<<20)
	machines, _ := words.Int(config["num_machines"], 1, 1<<20)
	l.perNode = cmp.Or(total/max(machines, 1), n.GPUs)
	switch {
	case l.perNode == 0 && n.NoAccelerator:
		l.perNode = 1
	case l.perNode == 0:
		return fmt.Errorf("rankshim sees no GPU to count for %s; "+
			"give it --num_processes, with the number of workers on all nodes together", l.Name)
	}
	return nil
}
