package framework

import (
	"testing"

	"github.com/rankshim/rankshim/internal/start/roster"
)

func TestTensorFlow(t *testing.T) {
	runCases(t, testJob(0), "tensorflow", []testCase{
		{name: "all are workers", index: 1, inherited: "TF_CONFIG=old", want: vars{
			"TF_CONFIG": `{"cluster":{"worker":["10.0.0.1:100","10.0.0.2:101"]},"task":{"type":"worker","index":1}}`}},
		{name: "IPv6", change: overIPv6, want: vars{
			"TF_CONFIG": `{"cluster":{"worker":["[fd00::1]:100"]},"task":{"type":"worker","index":0}}`}},
	})
}

func TestTensorFlowServers(t *testing.T) {
	const cluster = `{"cluster":{"chief":["10.0.0.1:100"],"worker":["10.0.0.2:101"],"ps":["10.0.0.1:200","10.0.0.2:201"]},"task":`
	runCases(t, testJob(2), "tensorflow", []testCase{
		{name: "rank 0 is the chief", want: vars{"TF_CONFIG": cluster + `{"type":"chief","index":0}}`}},
		{name: "rank 1 is worker 0", index: 1, want: vars{"TF_CONFIG": cluster + `{"type":"worker","index":0}}`}},
		{name: "server 0", role: roster.Server, want: vars{"TF_CONFIG": cluster + `{"type":"ps","index":0}}`}},
		{name: "server 1", role: roster.Server, index: 1, want: vars{"TF_CONFIG": cluster + `{"type":"ps","index":1}}`}},
	})
}
