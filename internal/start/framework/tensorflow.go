package framework

// TensorFlow's TF_CONFIG. With servers, rank 0 is the chief and rank N is
// worker N-1.

import (
	"encoding/json"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
)

type tfConfig struct {
	Cluster struct {
		Chief  []string `json:"chief,omitempty"`
		Worker []string `json:"worker,omitempty"`
		PS     []string `json:"ps,omitempty"`
	} `json:"cluster"`
	Task struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	} `json:"task"`
}

var tensorflow = Framework{
	Name: "tensorflow", Endpoints: true, Servers: true, Chief: true,
	inherited: inheritedTensorFlow,
	asked: func(env *environ.Env, f *Facts) error {
		var c tfConfig
		c.Cluster.Worker, c.Cluster.PS = f.list(roster.Worker), f.list(roster.Server)
		c.Task.Type, c.Task.Index = "worker", f.Index
		if f.Plan.Servers > 0 && f.Plan.WorldSize > 0 {
			c.Cluster.Chief, c.Cluster.Worker = c.Cluster.Worker[:1], c.Cluster.Worker[1:]
			switch {
			case f.Role == roster.Server:
				c.Task.Type = "ps"
			case f.Index == 0:
				c.Task.Type = "chief"
			default:
				c.Task.Index--
			}
		}
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(c)
		env.Set("TF_CONFIG", strings.TrimSpace(text.String()))
		return err
	},
}
