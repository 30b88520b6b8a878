package launchfile

import (
	"strings"
	"testing"
)

const model = "workspace: models/dnn\nphase: [{name: first}]\n"

func oneRunner(settings string) string {
	return model + "mode: r\nrunner:\n- {name: r, " + settings + "}\n- {name: unused}\n"
}

func TestPaddleRecEngines(t *testing.T) {
	t.Setenv("CPU_NUM", "")
	t.Setenv("PADDLEREC_CLUSTER_TYPE", "")
	numbered, uuids := []string{"4", "5", "6"}, []string{"GPU-a", "GPU-b"}
	for name, c := range map[string]struct {
		settings string
		visible  []string
		want     Runner
		vars     string
	}{
		"defaults":           {"class: TRAIN", nil, Runner{Workers: 1, OneTask: true}, "train.trainer.engine=single fleet_mode=ps"},
		"first device":       {"class: train, device: GPU", numbered, Runner{Workers: 1, DeviceIndexes: []int{0}, OneTask: true}, ""},
		"device to position": {"class: train, device: gpu, selected_gpus: 6", numbered, Runner{Workers: 1, DeviceIndexes: []int{2}, OneTask: true}, ""},
		"device among UUIDs": {"class: train, device: gpu, selected_gpus: '1'", uuids, Runner{Workers: 1, DeviceIndexes: []int{1}, OneTask: true}, ""},
		"devices on a CPU":   {"class: train, selected_gpus: '0,1'", nil, Runner{Workers: 1, OneTask: true}, "train.trainer.engine=single"},
		"repeated inference": {"class: infer, epochs: 2", nil,
			Runner{Workers: 1, OneTask: true, Warnings: []string{"job.yml:5: epochs is above 1, so inference repeats itself; set it to 1"}},
			"train.trainer.executor_mode=infer"},
		"unknown phase": {"class: train, phases: frist", nil,
			Runner{Workers: 1, OneTask: true, Warnings: []string{`job.yml:5: phases has "frist", which names no phase; did you mean "first"?`}}, ""},
		"local servers": {"class: local_cluster_train, worker_num: 3, server_num: 2, distribute_strategy: GEO", nil,
			Runner{Framework: "paddle", Workers: 3, Servers: 2, OneTask: true},
			"train.trainer.engine=local_cluster fleet_mode=PS train.trainer.strategy=geo worker_num=3 server_num=2 CPU_NUM=2 log_dir=logs"},
		"several devices promote train": {"class: train, device: gpu, selected_gpus: '6, 4'", numbered,
			Runner{Framework: "paddle", Workers: 2, DeviceIndexes: []int{2, 0}, OneTask: true},
			"train.trainer.engine=local_cluster fleet_mode=COLLECTIVE PADDLEREC_GPU_NUMS=2 selected_gpus=6,4"},
		"online learning": {"class: cluster_train, runner_class_path: online.py, trainer_class: mine.py", nil,
			Runner{Framework: "paddle", Workers: -1, Servers: 1},
			"train.trainer.engine=cluster fleet_mode=PS train.trainer.trainer=mine.py train.trainer.threads=2 PADDLEREC_CLUSTER_TYPE=K8S"},
		"cluster with devices": {"class: cluster_train, device: gpu, fleet_mode: collective, selected_gpus: [4, 5]", numbered,
			Runner{Framework: "paddle", Workers: 2, WorkerCount: "TRAINER_GPU_CARD_COUNT", DeviceIndexes: []int{0, 1}}, "train.trainer.engine=cluster fleet_mode=COLLECTIVE"},
		"cluster without devices": {"class: cluster_train, device: gpu, fleet_mode: collective", numbered,
			Runner{Framework: "paddle", Workers: -1, WorkerCount: "TRAINER_GPU_CARD_COUNT"}, "engine_role=WORKER"},
	} {
		t.Run(name, func(t *testing.T) {
			runners, err := read(t, oneRunner(c.settings), c.visible)
			if err != nil || len(runners) != 1 {
				t.Fatal(runners, err)
			}
			c.want.Name, c.want.JobWorkers, c.want.JobServers = "r", -1, -1
			c.want.NoGPU = c.visible == nil
			checkStage(t, runners[0], c.want, c.vars)
		})
	}
}

func TestPaddleRecStagesShareNothing(t *testing.T) {
	runners, err := read(t, model+"mode: [a, b]\nrunner: [{name: b, class: infer}, {name: a, class: local_cluster_train}]", nil)
	if err != nil || len(runners) != 2 || runners[0].Name != "a" {
		t.Fatal(runners, err)
	}
	const want = "mode=b workspace=models/dnn fleet_mode=ps train.trainer.trainer=GeneralTrainer train.trainer.engine=single " +
		"train.trainer.executor_mode=infer train.trainer.threads=2 train.trainer.platform=LINUX"
	if got := variables(runners[1]); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestPaddleRecRefusals(t *testing.T) {
	good := oneRunner("class: train")
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for name, c := range map[string]struct{ content, want string }{
		"no workspace":         {edit("workspace", "x"), "workspace is missing"},
		"no phases":            {edit("phase", "x"), "phase is missing"},
		"no mode":              {edit("mode: r", "mode: []"), "mode is missing or empty"},
		"unknown mode":         {edit("mode: r", "mode: [r, unsued]"), `:3: mode "unsued" names no runner; did you mean "unused"?`},
		"one name twice":       {edit("unused", "r"), "names two runners"},
		"nameless runner":      {edit("name: unused", "class: train"), ":6: runner has an entry without a name"},
		"nameless dataset":     {good + "dataset: [{type: x}]", "dataset has an entry without a name"},
		"parameters as list":   {good + "hyper_parameters: [1]", "not a map"},
		"later runner":         {edit("mode: r", "mode: [r, unused]"), ":6: class is missing"},
		"unknown class":        {oneRunner("class: trian"), `did you mean "train"?`},
		"online_learning":      {oneRunner("class: online_learning"), "runner_class_path"},
		"unknown device":       {oneRunner("class: train, device: quantum"), `use one of ["cpu" "gpu"]`},
		"unknown fleet mode":   {oneRunner("class: train, fleet_mode: x"), `fleet_mode is "x"`},
		"unknown strategy":     {oneRunner("class: train, distribute_strategy: x"), `distribute_strategy is "x"`},
		"no workers":           {oneRunner("class: local_cluster_train, worker_num: 0"), "from 1 to"},
		"collective on a CPU":  {oneRunner("class: cluster_train, fleet_mode: collective"), "needs a GPU"},
		"local ps on a GPU":    {oneRunner("class: local_cluster_train, device: gpu, fleet_mode: ps"), "cannot use GPUs"},
		"infer on two devices": {oneRunner("class: infer, device: gpu, selected_gpus: '4,5'"), "a single one"},
		"hidden device":        {oneRunner("class: train, device: gpu, selected_gpus: '0'"), "device 0, which is not visible; select from 4,5"},
		"device twice":         {oneRunner("class: train, device: gpu, selected_gpus: '4,4'"), "device 4 twice"},
		"word for a device":    {oneRunner("class: train, device: gpu, selected_gpus: all"), "give device numbers"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, c.content, []string{"4", "5"})
			wantError(t, err, c.want)
		})
	}
	_, err := read(t, oneRunner("class: train, device: gpu"), []string{})
	wantError(t, err, "none is visible")
	_, err = read(t, oneRunner("class: train, device: gpu, selected_gpus: 1"), []string{"GPU-a"})
	wantError(t, err, "select from 0 to 0")
}
