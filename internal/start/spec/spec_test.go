package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/flags"
)

// trainers takes a line through this package alone, on a machine that is only described.
func trainers(line, variables string, gpus ...string) ([]Trainer, error) {
	settings := flags.FromEnv()
	if err := settings.Parse(strings.Fields(line)); err != nil {
		return nil, err
	}
	self := bootstrap.Process{Env: strings.Fields(variables), Hostname: "n1"}
	id, err := bootstrap.Detect(self)
	if err != nil {
		return nil, err
	}
	task, err := Identify(settings, self, id)
	if err != nil {
		return nil, err
	}
	s, err := NewSpec(task, nil, Machine{
		Devices: bootstrap.Devices{Variable: "CUDA_VISIBLE_DEVICES", Entries: gpus, Names: gpus},
		Find:    func(name string, _ *environ.Env) (string, error) { return "/bin/" + name, nil },
	})
	if err != nil {
		return nil, err
	}
	placement, _, err := s.PlanLocally(0)
	if err != nil {
		return nil, err
	}
	return s.Trainers(placement)
}

func TestALineBecomesItsTrainers(t *testing.T) {
	for _, c := range []struct {
		line, variables string
		gpus            []string
		want            []string // of each trainer: RANK/WORLD_SIZE, its GPU's index, and its command
	}{
		{"train", "", nil, []string{"0/1  train"}},
		{"train", "RANK=2 WORLD_SIZE=4 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=n0", []string{"0"}, []string{"2/4 0 train"}},
		{"--nproc-per-node=gpu train", "", []string{"4", "5"}, []string{"0/2 0 train", "1/2 1 train"}},
		{"--nnodes=2 --node-rank=1 --master-addr=n0 --nproc-per-node=2 train", "", nil, []string{"2/4  train", "3/4  train"}},
		{"--expand --nproc-per-node=2 train {RANK}", "", nil, []string{"0/2  train 0", "1/2  train 1"}},
		{"train {RANK}", "", nil, []string{"0/1  train {RANK}"}},
	} {
		all, err := trainers(c.line, c.variables, c.gpus...)
		var got []string
		for _, one := range all {
			env := one.Env
			got = append(got, env.Get("RANK")+"/"+env.Get("WORLD_SIZE")+" "+env.Get("RANKSHIM_DEVICE_INDEX")+" "+strings.Join(one.Argv, " "))
		}
		if !slices.Equal(got, c.want) || err != nil {
			t.Errorf("%s %s: want %q, got %q, %v", c.variables, c.line, c.want, got, err)
		}
	}
}

func TestAStageOnXPUsNeedsAnAccelerator(t *testing.T) {
	for _, c := range []struct {
		tasks         int
		noAccelerator bool
		warnings      int
	}{{2, true, 1}, {2, false, 0}, {3, true, 0}} { // of three nodes, one has no process of the stage
		task := Task{Settings: &flags.Settings{HeterCounts: flags.Counts{4, 2}, HeterDevices: flags.Items{"cpu", "xpu"}}}
		task.ID.Size = c.tasks
		if got := task.lacksXPUs(Machine{NoAccelerator: c.noAccelerator}); len(got) != c.warnings {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestALineThatCannotBeRightIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		"--nnodes=2 train":               "needs --node-rank",
		"--nnodes=2 --node-rank=2 train": "is not below --nnodes",
		"--nproc-per-node=gpu train":     "finds no GPU",
		"--stdin-rank=1 train":           "ranks count from 0",
		"train {RANKSHIM_NO_SUCH_THING}": "RANKSHIM_NO_SUCH_THING",
	} {
		if _, err := trainers(line, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error with %q, got %v", line, want, err)
		}
	}
}
