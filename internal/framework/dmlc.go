package framework

// ps-lite, and so Hetu and MXNet. It aborts on a host name where it wants an
// address, and takes any inherited PORT for its own.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/network"
	"github.com/rankshim/rankshim/internal/plan"
)

var dmlc = Framework{
	Name: "dmlc", Endpoints: true, Servers: true, Scheduler: true,
	ports: func(env *environ.Env, f *Facts) ([]int, error) {
		port, err := portVariable(env, "DMLC_PS_ROOT_PORT")
		if f.Role != plan.Scheduler || port == 0 {
			return nil, err
		}
		return []int{port}, nil
	},
	asked: func(env *environ.Env, f *Facts) error {
		env.Set("DMLC_ROLE", string(f.Role))
		env.SetInt("PORT", f.own().Port)
		// A launch file may describe a job that is larger than this launch.
		unlessFiled := func(name, value string) {
			if !slices.Contains(f.Filed, name) {
				env.Set(name, value)
			}
		}
		unlessFiled("DMLC_NUM_WORKER", environ.Number(f.Share.WorldSize))
		unlessFiled("DMLC_NUM_SERVER", environ.Number(f.Share.Servers))
		if root, ours := f.endpoint(plan.Scheduler, 0); ours {
			unlessFiled("DMLC_PS_ROOT_URI", root.Addr)
			env.SetInt("DMLC_PS_ROOT_PORT", root.Port)
			if uri := env.Get("DMLC_PS_ROOT_URI"); f.NodeCount > 1 && network.IsLoopback(uri) {
				f.Warn(fmt.Sprintf("the launch file's DMLC_PS_ROOT_URI=%s cannot serve several nodes; using %s", uri, root.Addr))
				env.Set("DMLC_PS_ROOT_URI", root.Addr)
			}
		}
		uri := env.Get("DMLC_PS_ROOT_URI")
		if uri == "" || env.Get("DMLC_PS_ROOT_PORT") == "" {
			return errors.New("no scheduler starts here, so the launch file must give DMLC_PS_ROOT_URI and DMLC_PS_ROOT_PORT")
		}
		// Our loopback is no address for peers started elsewhere; ps-lite then finds its own.
		if own := f.own().Addr; (!network.IsLoopback(own) || network.IsLoopback(uri)) && !slices.Contains(f.Filed, "DMLC_INTERFACE") {
			unlessFiled("DMLC_NODE_HOST", own)
		}
		return f.needIPv4()
	},
}
