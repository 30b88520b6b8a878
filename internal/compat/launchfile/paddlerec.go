// PaddleRec 1.8's file names, in mode:, the runners to run in turn. A runner's
// class and devices pick its engine. Only the runners named are checked, and all
// of them before the first starts. Each runner's variables are built afresh.
//
// Several devices turn train into a local collective job, as in PaddleRec. Unlike
// there, they never turn infer or cluster_train into local training.

package launchfile

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/framework"
)

const (
	single       = "single"
	localCluster = "local_cluster"
	cluster      = "cluster"
)

// runner is one entry of runner:, with its defaults applied.
type runner struct {
	field
	class, device, fleetMode, strategy string // lower case
	trainer                            string
	workers, servers                   int
	devices                            []int // as the file numbers them; nil if it names none
}

func readPaddleRec(top field, visible []string) (runners []Runner) {
	workspace := top.get("workspace").text("")
	known, phases := names(top.get("runner")), names(top.get("phase"))
	if dataset := top.get("dataset"); len(dataset.items()) > 0 {
		names(dataset)
	}
	if f := top.get("hyper_parameters"); f.given() && !f.is(yaml.MappingNode) {
		f.reject("is not a map; give it keys and their values")
	}
	modes := top.get("mode").items()
	if len(modes) == 0 {
		top.get("mode").reject("is missing or empty; use one of %q, or a list of them", known)
	}

	for _, mode := range modes {
		name := mode.text("")
		at := slices.Index(known, name)
		if at < 0 {
			mode.reject("%.80q names no runner; %s", name, suggest(name, known))
			return nil
		} else if slices.Contains(known[at+1:], name) {
			mode.reject("%.80q names two runners; rename one", name)
		}
		r := readRunner(top.get("runner").items()[at])
		runner := r.resolve(name, workspace, visible)
		for _, phase := range r.get("phases").items() {
			if text := config.Text(phase.node); !slices.Contains(phases, phase.node.Value) {
				runner.Warnings = append(runner.Warnings, phase.sprintf("has %.80q, which names no phase; %s", text, suggest(text, phases)))
			}
		}
		runners = append(runners, runner)
	}
	return runners
}

// names returns the name of each entry of a required list of maps.
func names(list field) (all []string) {
	if !list.is(yaml.SequenceNode) || len(list.items()) == 0 {
		list.reject("is missing or not a list; give it entries that start with - name:")
	}
	for _, item := range list.items() {
		name := item.get("name")
		if !name.is(yaml.ScalarNode) || name.node.Value == "" {
			item.reject("has an entry without a name; add one")
		}
		all = append(all, name.text(""))
	}
	return all
}

func readRunner(f field) runner {
	class := f.get("class")
	if strings.EqualFold(class.text(""), "online_learning") {
		class.reject("online_learning is one that PaddleRec cannot run; use cluster_train with runner_class_path")
	}
	r := runner{field: f}
	r.class = class.choice("", "train", "infer", "local_cluster_train", "cluster_train")
	r.device = f.get("device").choice("cpu", "cpu", "gpu")
	r.fleetMode = f.get("fleet_mode").choice("ps", "ps", "collective", "pslib")
	r.strategy = f.get("distribute_strategy").choice("async", "async", "sync", "half_async", "geo")
	r.trainer = f.get("trainer_class").text("GeneralTrainer")
	r.workers = f.get("worker_num").number(1, 1)
	r.servers = f.get("server_num").number(1, 1)
	if r.device == "gpu" {
		r.devices = selectedDevices(f.get("selected_gpus"))
	} else if r.fleetMode == "collective" {
		f.get("fleet_mode").reject("collective needs a GPU; set device: gpu, or fleet_mode: ps")
	}
	return r
}

func (r runner) engine() string {
	switch {
	case r.class == "cluster_train":
		return cluster
	case r.class == "infer" && len(r.devices) > 1:
		r.get("selected_gpus").reject("has %d devices, but infer runs on a single one; select one", len(r.devices))
	case r.class != "local_cluster_train" && len(r.devices) <= 1:
		return single
	case r.device == "gpu" && r.fleetMode != "collective" && r.get("fleet_mode").given():
		r.get("fleet_mode").reject("%s cannot use GPUs in a local cluster; set fleet_mode: collective, or device: cpu", r.fleetMode)
	}
	return localCluster
}

func (r runner) resolve(name, workspace string, visible []string) Runner {
	out := Runner{Name: name, Framework: "paddle", Workers: 1, NoGPU: r.device != "gpu", JobWorkers: -1, JobServers: -1}
	engine := r.engine()
	out.OneTask = engine != cluster
	if r.device == "gpu" {
		out.DeviceIndexes = positions(r.get("selected_gpus"), r.devices, visible)
		out.Workers = len(out.DeviceIndexes)
	}
	export := func(name, value string) { export(&out, r.field, name, value) }
	warn := func(key, message string) { out.Warnings = append(out.Warnings, r.get(key).sprintf("%s", message)) }

	executor, threads, fleetMode := "train", "2", strings.ToUpper(r.fleetMode)
	switch engine {
	case single:
		out.Framework = ""
		fleetMode = r.get("fleet_mode").text("ps") // as written
		if r.class == "infer" {
			executor = "infer"
			if r.get("epochs").number(1, 0) > 1 {
				warn("epochs", "is above 1, so inference repeats itself; set it to 1")
			}
		}
	case localCluster:
		if r.device == "gpu" {
			fleetMode = "COLLECTIVE"
			export("PADDLEREC_GPU_NUMS", strconv.Itoa(out.Workers))
		} else {
			fleetMode, out.Workers, out.Servers = "PS", r.workers, r.servers
		}
		export("selected_gpus", joinDevices(r.devices))
		export("worker_num", strconv.Itoa(out.Workers))
		export("server_num", strconv.Itoa(r.servers))
		export("CPU_NUM", threads)
		export("CLUSTER_INSTANCE", "1")
	case cluster:
		if r.devices == nil {
			out.Workers, out.DeviceIndexes = -1, nil
		}
		if r.fleetMode != "collective" {
			out.Servers = r.servers
		} else {
			out.WorkerCount = "TRAINER_GPU_CARD_COUNT"
		}
		if r.get("worker_num").given() {
			warn("worker_num", "is ignored by cluster_train; the launcher's tasks, --nproc-per-node or selected_gpus decide")
		}
		threads = cmp.Or(os.Getenv("CPU_NUM"), threads)
		export("engine_role", "WORKER")
		export("PADDLEREC_CLUSTER_TYPE", clusterType())
	}
	if engine != single {
		export("train.trainer.strategy", r.strategy)
		export("log_dir", "logs")
	}
	export("mode", name)
	export("workspace", workspace)
	export("fleet_mode", fleetMode)
	export("train.trainer.trainer", r.trainer)
	export("train.trainer.engine", engine)
	export("train.trainer.executor_mode", executor)
	export("train.trainer.threads", threads)
	export("train.trainer.platform", "LINUX")
	return out
}

// clusterType says who splits the input files: the workers under K8S, and the platform under
// PaddleRec's default, MPI. A platform that has given the roles may have split them already.
func clusterType() string {
	fallback := "K8S"
	for _, job := range framework.InheritedJobs(os.Getenv) {
		if job.Framework == "paddle" && job.Servers {
			fallback = "MPI"
		}
	}
	return cmp.Or(os.Getenv("PADDLEREC_CLUSTER_TYPE"), fallback)
}
