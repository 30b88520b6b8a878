package framework

// Paddle: collective with no servers, else parameter-server. Its GPUs are
// positions in the visible list, and a process finds itself by looking for
// POD_IP:PADDLE_PORT in its role's list.
//
// The tests compare these variables with those of both of Paddle 3.3.1's
// launchers. We set what either sets in any mode, since a script may have been
// written for either, or for PaddleRec's shell scripts. The rest differs thus:
//
//   - PADDLE_MASTER agrees with MASTER_ADDR and MASTER_PORT, which Paddle prefers.
//   - POD_NAME is an address, not a random name: Paddle asks only whether it is set.
//   - PADDLE_WITH_GLOO is 0, as under the legacy launcher, unless the script needs it.
//     PADDLE_GLOO_FS_PATH, which is unused, is not a new directory.
//   - PADDLE_LOG_DIR and PADDLE_BACKUP_ENV_PATH are unset: --log-dir keeps the
//     logs, and a list that is too long for a variable is refused.
//   - PADDLE_AUTO_CLUSTER=0 and an empty PADDLE_COORDINATOR_ENDPOINTS mean unset.
//   - Only the legacy launcher sets gloo's variables in a collective job, and
//     PADDLE_{LOCAL,WORLD}_DEVICE_IDS, which fleet.{local,world}_device_ids return.
//     It also names device 0 where there is none; we leave that to the scheduler.
//
// WITH_DISTRIBUTE, which Paddle's own tests export, is only a build option.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
)

var paddle = Framework{
	Name: "paddle", Endpoints: true, Servers: true, Heter: true,
	ports: paddlePorts, inherited: inheritedPaddle,
	always: func(env *environ.Env, f *Facts) {
		// PaddleRec's single engine has no peers, but reads its device here too.
		if f.paddleRec() && (!f.KeptRole || env.Get("FLAGS_selected_gpus") == "") {
			paddleDevice(env)
		}
	},
	asked: func(env *environ.Env, f *Facts) error {
		env.Unset("http_proxy", "https_proxy") // its stores speak HTTP to each other
		env.SetInt("PADDLE_TRAINERS_NUM", f.Plan.WorldSize)
		env.Set("PADDLE_TRAINER_ENDPOINTS", strings.Join(f.list(roster.Worker), ","))
		env.Set("PADDLE_CURRENT_ENDPOINT", environ.Endpoint(f.own().Addr, f.own().Port))
		env.SetInt("PADDLE_NNODES", f.NodeCount)
		env.Unset("PADDLE_TRAINER_ID", "PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST")
		if f.Role == roster.Worker {
			env.SetInt("PADDLE_TRAINER_ID", f.Index)
		}
		paddleDevice(env)
		if f.Plan.Servers == 0 {
			paddleCollective(env, f)
		} else {
			paddleServers(env, f)
		}
		return f.needIPv4()
	},
}

func paddleDevice(env *environ.Env) {
	if index := env.Get("RANKSHIM_DEVICE_INDEX"); index != "" {
		env.Set("FLAGS_selected_gpus", index)
	}
}

// paddleRec is true of a launch file's runner, which takes exactly one device.
func (f *Facts) paddleRec() bool { return slices.Contains(f.LaunchFileVars, "train.trainer.engine") }

func paddleCollective(env *environ.Env, f *Facts) {
	env.Set("PADDLE_MASTER", f.master())
	env.Set("TRAINING_ROLE", "TRAINER")
	env.Unset("PADDLE_TRAINING_ROLE", "PADDLE_PSERVERS_IP_PORT_LIST")
	env.SetInt("PADDLE_GLOBAL_RANK", f.Index)
	env.SetInt("PADDLE_GLOBAL_SIZE", f.Plan.WorldSize)
	env.SetInt("PADDLE_RANK_IN_NODE", f.LocalRank)
	env.SetInt("PADDLE_LOCAL_RANK", f.LocalRank)
	env.SetInt("PADDLE_LOCAL_SIZE", f.Plan.LocalSize)
	env.Default("POD_NAME", f.own().Addr) // automatic parallelism calls fleet.init only if this is set
	if f.Visible == 0 {
		env.Default("PADDLE_DISTRI_BACKEND", "gloo")
	}
}

func paddleServers(env *environ.Env, f *Facts) {
	role := map[roster.Role]string{roster.Worker: "TRAINER", roster.Server: "PSERVER", roster.Heter: "HETER_TRAINER"}[f.Role]
	env.Set("TRAINING_ROLE", role)
	env.Set("PADDLE_ROLE", role)
	env.Set("POD_IP", f.own().Addr)
	env.SetInt("PADDLE_PORT", f.own().Port)
	env.Set("PADDLE_PSERVERS_IP_PORT_LIST", strings.Join(f.list(roster.Server), ","))
	env.SetInt("PADDLE_PSERVER_NUMS", f.Plan.Servers)

	// Trainers may switch gloo on from inside, so it is always described. Its port
	// is one of those kept clear after server 0's, unless the user numbers them.
	gloo, _ := f.endpoint(roster.Server, 0)
	if start, _ := portVariable(env, "FLAGS_START_PORT"); start > 0 {
		gloo.Port = start + f.paddleProcesses()
	} else if gloo.Port > 0 {
		gloo.Port++
	}
	if f.PaddlesGloo {
		env.Default("PADDLE_WITH_GLOO", "1")
	}
	env.Default("PADDLE_WITH_GLOO", "0") // this gloo ignores GLOO_SOCKET_IFNAME, so it fails on some hosts
	env.Set("PADDLE_GLOO_RENDEZVOUS", "3")
	env.Set("PADDLE_GLOO_HTTP_ENDPOINT", environ.Endpoint(gloo.Addr, gloo.Port))
	env.Default("PADDLE_GLOO_FS_PATH", "/tmp") // unused with HTTP, but read

	if len(f.HeterCounts) > 0 {
		paddleStages(env, f)
	} else if f.Sole && !f.paddleRec() && env.Get("RANKSHIM_LOCAL_RANK") == "" { // the GPU server: one trainer owns the devices
		devices := make([]string, f.Visible)
		for i := range devices {
			devices[i] = strconv.Itoa(i)
		}
		env.Set("FLAGS_selected_gpus", strings.Join(devices, ","))
		env.Default("FLAGS_LAUNCH_BARRIER", "0")
	}
}

// paddleStages describes a pipeline, whose first stage is the workers.
func paddleStages(env *environ.Env, f *Facts) {
	heter := f.list(roster.Heter)
	env.Set("PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST", strings.Join(heter, ","))
	if f.Role == roster.Server {
		return
	}
	stages, sizes := [][]string{nil, f.list(roster.Worker)}, []string{strconv.Itoa(f.Plan.WorldSize)}
	for _, count := range f.HeterCounts {
		stages, heter = append(stages, heter[:count]), heter[count:]
		sizes = append(sizes, strconv.Itoa(count))
	}
	stages = append(stages, nil)
	stage := max(f.Stage, 1)
	env.SetInt("STAGE_ID", stage)
	env.SetInt("STAGE_NUM", len(sizes))
	env.Set("PADDLE_STAGE_TRAINERS_NUM", "["+strings.Join(sizes, ", ")+"]")
	env.Set("PADDLE_PREVIOUS_HETER_TRAINER_IP_PORT_LIST", strings.Join(stages[stage-1], ","))
	env.Set("PADDLE_NEXT_HETER_TRAINER_IP_PORT_LIST", strings.Join(stages[stage+1], ","))
	env.Set("HETER_DEVICE_TYPE", append([]string{"cpu"}, f.HeterDevices...)[stage-1])
}

func (f *Facts) paddleProcesses() int {
	n := f.Plan.Servers + f.Plan.WorldSize
	for _, count := range f.HeterCounts {
		n += count
	}
	return n
}

// paddlePorts numbers from FLAGS_START_PORT: servers, workers, stages, then
// gloo, which is server 0's. A collective job numbers each node by itself.
func paddlePorts(env *environ.Env, f *Facts) ([]int, error) {
	start, err := portVariable(env, "FLAGS_START_PORT")
	switch {
	case start == 0:
		return nil, err
	case start+f.paddleProcesses() > 65535:
		return nil, fmt.Errorf("FLAGS_START_PORT=%d leaves too few ports for %d processes", start, f.paddleProcesses())
	case f.Plan.Servers == 0:
		return []int{start + f.LocalRank}, nil
	case f.Role == roster.Server && f.Index == 0:
		return []int{start, start + f.paddleProcesses()}, nil
	}
	before := map[roster.Role]int{roster.Worker: f.Plan.Servers, roster.Heter: f.Plan.Servers + f.Plan.WorldSize}
	return []int{start + before[f.Role] + f.Index}, nil
}
