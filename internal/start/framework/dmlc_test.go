package framework

import (
	"testing"

	"github.com/rankshim/rankshim/internal/start/roster"
)

func oneNode(f *Facts) { f.NodeCount = 1 }

func TestDMLC(t *testing.T) {
	job := testJob(3)
	job.Endpoints = append(job.Endpoints, roster.Endpoint{Role: roster.Scheduler, Addr: "10.0.0.1", Port: 400})
	runCases(t, job, "dmlc", []testCase{
		{name: "a worker", index: 1, inherited: "PORT=80 DMLC_NUM_WORKER=9 DMLC_PS_ROOT_URI=old DMLC_NODE_HOST=old", want: vars{
			"DMLC_ROLE": "worker", "DMLC_NUM_WORKER": "2", "DMLC_NUM_SERVER": "3",
			"DMLC_PS_ROOT_URI": "10.0.0.1", "DMLC_PS_ROOT_PORT": "400", "DMLC_NODE_HOST": "10.0.0.2", "PORT": "101"}},
		{name: "a server", role: roster.Server, index: 2, want: vars{"DMLC_ROLE": "server", "DMLC_NODE_HOST": "10.0.0.1", "PORT": "202"}},
		{name: "the scheduler", role: roster.Scheduler, want: vars{"DMLC_ROLE": "scheduler", "DMLC_PS_ROOT_PORT": "400"}},
		{name: "no servers", inherited: "DMLC_NUM_SERVER=9", change: func(f *Facts) { f.Plan.Servers = 0 }, want: vars{"DMLC_NUM_SERVER": "0"}},
		{name: "the user's interface", inherited: "DMLC_INTERFACE=ib0 DMLC_NODE_HOST=old", want: vars{"DMLC_NODE_HOST": unset}},
		{name: "a file's values are kept", fromFile: "DMLC_NUM_WORKER=8 DMLC_PS_ROOT_URI=127.0.0.1 DMLC_NODE_HOST=127.0.0.2", change: oneNode,
			want: vars{"DMLC_NUM_WORKER": "8", "DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_NODE_HOST": "127.0.0.2"}},
		{name: "a file's addresses cannot serve two nodes", index: 1, fromFile: "DMLC_PS_ROOT_URI=127.0.0.1 DMLC_NODE_HOST=127.0.0.1",
			warning: "using 10.0.0.1", want: vars{"DMLC_PS_ROOT_URI": "10.0.0.1", "DMLC_NODE_HOST": "10.0.0.2"}},
		{name: "IPv6", change: overIPv6, refusal: "needs IPv4"},
	})
}

func TestDMLCWithTheSchedulerElsewhere(t *testing.T) {
	const root = "DMLC_PS_ROOT_URI=10.0.0.9 DMLC_PS_ROOT_PORT=13100 "
	lone := func(f *Facts) {
		f.NodeCount, f.Endpoints = 1, []roster.Endpoint{{Role: roster.Worker, Addr: "127.0.0.1", Port: 100}}
	}
	runCases(t, testJob(0), "dmlc", []testCase{
		{name: "workers are counted", fromFile: root + "DMLC_NUM_SERVER=3", want: vars{
			"DMLC_PS_ROOT_URI": "10.0.0.9", "DMLC_PS_ROOT_PORT": "13100", "DMLC_NUM_WORKER": "2", "DMLC_NUM_SERVER": "3"}},
		{name: "an inherited count", fromFile: root, inherited: "DMLC_NUM_SERVER=3", want: vars{"DMLC_NUM_SERVER": "3"}},
		{name: "loopback is not offered to other hosts", fromFile: root + "DMLC_NUM_SERVER=3", change: lone, want: vars{"DMLC_NODE_HOST": unset}},
		{name: "no count of servers", fromFile: root, refusal: "must give DMLC_NUM_SERVER"},
		{name: "no count of workers", role: roster.Server, fromFile: root + "DMLC_NUM_SERVER=1",
			change: func(f *Facts) { f.Plan.WorldSize = 0 }, refusal: "must give DMLC_NUM_WORKER"},
		{name: "no address", fromFile: "DMLC_PS_ROOT_PORT=13100", refusal: "must give DMLC_PS_ROOT_URI"},
		{name: "a host name", fromFile: "DMLC_PS_ROOT_PORT=13100", inherited: "DMLC_PS_ROOT_URI=node1", refusal: "not an IPv4 address"},
		{name: "loopback on two nodes", fromFile: "DMLC_PS_ROOT_URI=127.0.0.1 DMLC_PS_ROOT_PORT=13100", refusal: "cannot serve several nodes"},
	})
}
