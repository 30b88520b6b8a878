package framework

// A platform such as PaddleCloud or Kubeflow, or a framework's own launcher, may have described a
// job to the framework before rankshim starts. Writing over that description would cut the process
// off from its peers, and it would train in a job of its own.

import (
	"encoding/json"
	"strings"
)

// Inherited is a job that the environment describes to one framework.
type Inherited struct {
	Framework string
	Variable  string // that gives this process its place in the job
	Role      string // this process's, in the framework's own word; empty if only the nodes are described
	Servers   bool   // it has processes other than workers
}

// InheritedJobs finds the jobs that have more than this process in them.
func InheritedJobs(get func(name string) string) (jobs []Inherited) {
	for _, f := range table {
		if f.inherited == nil {
			continue
		}
		if job := f.inherited(get); job != nil {
			job.Framework = f.Name
			jobs = append(jobs, *job)
		}
	}
	return jobs
}

func inheritedPaddle(get func(string) string) *Inherited {
	several := func(name string) bool { return strings.Contains(get(name), ",") }
	switch {
	case get("TRAINING_ROLE") != "" && get("PADDLE_PSERVERS_IP_PORT_LIST") != "":
		return &Inherited{Variable: "TRAINING_ROLE", Role: get("TRAINING_ROLE"), Servers: true}
	case get("PADDLE_TRAINER_ID") == "":
	case several("PADDLE_TRAINER_ENDPOINTS") && get("PADDLE_CURRENT_ENDPOINT") != "":
		return &Inherited{Variable: "PADDLE_TRAINER_ID", Role: "TRAINER"}
	case several("PADDLE_TRAINER_ENDPOINTS") || several("PADDLE_TRAINERS"): // PaddleCloud lists the nodes, for a launcher on each
		return &Inherited{Variable: "PADDLE_TRAINER_ID"}
	}
	return nil
}

func inheritedDMLC(get func(string) string) *Inherited {
	if get("DMLC_ROLE") == "" || get("DMLC_PS_ROOT_URI") == "" {
		return nil
	}
	return &Inherited{Variable: "DMLC_ROLE", Role: get("DMLC_ROLE"), Servers: true}
}

func inheritedTensorFlow(get func(string) string) *Inherited {
	if get("TF_CONFIG") == "" { // JSON's first use of a type would cost every rank time
		return nil
	}
	var c struct {
		Cluster map[string]any
		Task    struct{ Type string }
	}
	if json.Unmarshal([]byte(get("TF_CONFIG")), &c) != nil || c.Task.Type == "" {
		return nil
	}
	workers, _ := c.Cluster["worker"].([]any)
	if len(c.Cluster) == 0 || len(c.Cluster) == 1 && len(workers) == 1 {
		return nil
	}
	return &Inherited{Variable: "TF_CONFIG", Role: c.Task.Type, Servers: c.Cluster["ps"] != nil || c.Task.Type == "evaluator"}
}
