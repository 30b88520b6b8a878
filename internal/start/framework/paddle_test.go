package framework

import (
	"slices"
	"testing"

	"github.com/rankshim/rankshim/internal/start/roster"
)

const (
	trainers = "10.0.0.1:100,10.0.0.2:101"
	servers  = "10.0.0.1:200,10.0.0.2:201"
)

func TestPaddleCollective(t *testing.T) {
	runCases(t, testJob(0), "paddle", []testCase{
		{name: "on the CPU", index: 1, want: vars{
			"PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2", "PADDLE_TRAINER_ENDPOINTS": trainers,
			"PADDLE_CURRENT_ENDPOINT": "10.0.0.2:101", "PADDLE_MASTER": "node1:20000", "PADDLE_DISTRI_BACKEND": "gloo",
			"PADDLE_GLOBAL_RANK": "1", "PADDLE_GLOBAL_SIZE": "2", "PADDLE_LOCAL_RANK": "0", "PADDLE_RANK_IN_NODE": "0",
			"PADDLE_LOCAL_SIZE": "1", "PADDLE_NNODES": "2", "POD_NAME": "10.0.0.2", "FLAGS_selected_gpus": unset}},
		{name: "a pod keeps its name", inherited: "POD_NAME=mine", want: vars{"POD_NAME": "mine"}},
		{name: "a device is a position", inherited: "CUDA_VISIBLE_DEVICES=4,5,6,7 RANKSHIM_DEVICE_INDEX=2",
			change: func(f *Facts) { f.Visible, f.Sole = 4, true },
			want:   vars{"FLAGS_selected_gpus": "2", "CUDA_VISIBLE_DEVICES": "4,5,6,7", "PADDLE_DISTRI_BACKEND": unset}},
		{name: "what would mislead it goes", inherited: "http_proxy=x https_proxy=x PADDLE_TRAINING_ROLE=PSERVER PADDLE_PSERVERS_IP_PORT_LIST=x",
			want: vars{"http_proxy": unset, "https_proxy": unset, "PADDLE_TRAINING_ROLE": unset, "PADDLE_PSERVERS_IP_PORT_LIST": unset}},
		{name: "IPv6", change: overIPv6, refusal: "needs IPv4"},
	})
}

func TestPaddleServers(t *testing.T) {
	owner := func(f *Facts) { f.Visible, f.Sole = 4, true }
	runCases(t, testJob(2), "paddle", []testCase{
		{name: "a server", role: roster.Server, index: 1, inherited: "PADDLE_TRAINER_ID=0", want: vars{
			"TRAINING_ROLE": "PSERVER", "PADDLE_ROLE": "PSERVER", "POD_IP": "10.0.0.2", "PADDLE_PORT": "201", "PADDLE_TRAINER_ID": unset,
			"PADDLE_PSERVERS_IP_PORT_LIST": servers, "PADDLE_TRAINERS_NUM": "2", "PADDLE_TRAINER_ENDPOINTS": trainers}},
		{name: "a trainer", index: 1, want: vars{
			"TRAINING_ROLE": "TRAINER", "POD_IP": "10.0.0.2", "PADDLE_PORT": "101", "PADDLE_TRAINER_ID": "1",
			"PADDLE_PSERVERS_IP_PORT_LIST": servers, "FLAGS_LAUNCH_BARRIER": unset}},
		{name: "gloo is off but described", want: vars{"PADDLE_WITH_GLOO": "0", "PADDLE_GLOO_RENDEZVOUS": "3", "PADDLE_GLOO_FS_PATH": "/tmp"}},
		{name: "gloo is beside server 0", inherited: "PADDLE_WITH_GLOO=2", change: func(f *Facts) {
			f.Endpoints = []roster.Endpoint{{Role: roster.Server, Addr: "10.0.0.1", Port: 21000}}
		}, want: vars{"PADDLE_WITH_GLOO": "2", "PADDLE_GLOO_HTTP_ENDPOINT": "10.0.0.1:21001"}},
		{name: "no inherited stages", inherited: "PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST=x", want: vars{"PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST": unset}},
		{name: "a lone trainer owns the devices", inherited: "RANKSHIM_DEVICE_INDEX=0", change: owner,
			want: vars{"FLAGS_selected_gpus": "0,1,2,3", "FLAGS_LAUNCH_BARRIER": "0", "PADDLE_PSERVER_NUMS": "2"}},
		{name: "but not with a narrowed list", inherited: "RANKSHIM_DEVICE_INDEX=0 RANKSHIM_LOCAL_RANK=0", change: owner,
			want: vars{"FLAGS_selected_gpus": "0"}},
		{name: "nor in PaddleRec", inherited: "RANKSHIM_DEVICE_INDEX=2", fromFile: "train.trainer.engine=cluster", change: owner,
			want: vars{"FLAGS_selected_gpus": "2", "FLAGS_LAUNCH_BARRIER": unset}},
	})
}

func TestPaddleRecSingle(t *testing.T) {
	runCases(t, testJob(0), "", []testCase{
		{name: "gets its device and no role", inherited: "RANKSHIM_DEVICE_INDEX=2", fromFile: "train.trainer.engine=single",
			want: vars{"FLAGS_selected_gpus": "2", "TRAINING_ROLE": unset}},
	})
}

func TestPaddleStages(t *testing.T) {
	const (
		previous, next = "PADDLE_PREVIOUS_HETER_TRAINER_IP_PORT_LIST", "PADDLE_NEXT_HETER_TRAINER_IP_PORT_LIST"
		second, third  = "10.0.0.1:300,10.0.0.2:301", "10.0.0.1:302"
	)
	job := testJob(2, 2, 1)
	job.HeterDevices = []string{"gpu", "xpu"}
	runCases(t, job, "paddle", []testCase{
		{name: "a server", role: roster.Server, want: vars{"PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST": second + "," + third, "STAGE_ID": unset}},
		{name: "a trainer", want: vars{
			"STAGE_ID": "1", "STAGE_NUM": "3", "PADDLE_STAGE_TRAINERS_NUM": "[2, 2, 1]", "HETER_DEVICE_TYPE": "cpu", previous: "", next: second}},
		{name: "the second stage", role: roster.Heter, index: 1, change: func(f *Facts) { f.Stage = 2 }, want: vars{
			"TRAINING_ROLE": "HETER_TRAINER", "POD_IP": "10.0.0.2", "PADDLE_PORT": "301", "PADDLE_TRAINER_ID": unset, "PADDLE_TRAINERS_NUM": "2",
			"STAGE_ID": "2", "HETER_DEVICE_TYPE": "gpu", previous: trainers, next: third}},
		{name: "the last stage", role: roster.Heter, index: 2, change: func(f *Facts) { f.Stage = 3 },
			want: vars{"STAGE_ID": "3", "HETER_DEVICE_TYPE": "xpu", previous: second, next: ""}},
	})
}

func TestFixedPorts(t *testing.T) {
	const start, root = "FLAGS_START_PORT=12004", "DMLC_PS_ROOT_PORT=13100"
	for _, test := range []struct {
		testCase
		ports []int
	}{
		{testCase{name: "none asked for"}, nil},
		{testCase{name: "server 0 and gloo", role: roster.Server, inherited: start}, []int{12004, 12010}},
		{testCase{name: "server 1", role: roster.Server, index: 1, inherited: start}, []int{12005}},
		{testCase{name: "trainer 0", inherited: start}, []int{12006}},
		{testCase{name: "trainer 1", index: 1, inherited: start}, []int{12007}},
		{testCase{name: "heter 0", role: roster.Heter, inherited: start}, []int{12008}},
		{testCase{name: "heter 1", role: roster.Heter, index: 1, inherited: start}, []int{12009}},
		{testCase{name: "collective, by local rank", index: 7, inherited: start,
			change: func(f *Facts) { f.Plan.Servers, f.LocalRank = 0, 3 }}, []int{12007}},
		{testCase{name: "too high", inherited: "FLAGS_START_PORT=65530", refusal: "too few ports"}, nil},
		{testCase{name: "not a number", inherited: "FLAGS_START_PORT=x", refusal: "not a port"}, nil},
		{testCase{name: "the scheduler's", role: roster.Scheduler, inherited: root}, []int{13100}},
		{testCase{name: "is no other role's", role: roster.Server, inherited: root}, nil},
		{testCase{name: "port 0", role: roster.Scheduler, inherited: "DMLC_PS_ROOT_PORT=0", refusal: "not a port"}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			ports, err := Set{&paddle, &dmlc}.FixedPorts(test.prepare(testJob(2, 2)))
			refusal := ""
			if err != nil {
				refusal = err.Error()
			}
			if wantText(t, "refusal", refusal, test.refusal); !slices.Equal(ports, test.ports) {
				t.Errorf("got %v, want %v", ports, test.ports)
			}
		})
	}
}

func TestPaddleGlooFollowsFixedPorts(t *testing.T) {
	runCases(t, testJob(2, 2), "paddle", []testCase{
		{name: "after the last stage", role: roster.Server, index: 1, inherited: "FLAGS_START_PORT=12004",
			want: vars{"PADDLE_GLOO_HTTP_ENDPOINT": "10.0.0.1:12010"}},
	})
}
