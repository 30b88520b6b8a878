package framework

// ps-lite, and so Hetu and MXNet. It aborts on a host name where it wants an
// address, takes any inherited PORT for its own, and never times out. A launch
// file may describe a job that is larger than this launch.

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/network"
)

var dmlc = Framework{
	Name: "dmlc", Endpoints: true, Servers: true, Scheduler: true,
	inherited: inheritedDMLC,
	ports: func(env *environ.Env, f *Facts) ([]int, error) {
		port, err := portVariable(env, "DMLC_PS_ROOT_PORT")
		if f.Role != roster.Scheduler || port == 0 {
			return nil, err
		}
		return []int{port}, nil
	},
	asked: func(env *environ.Env, f *Facts) error {
		env.Set("DMLC_ROLE", string(f.Role))
		env.SetInt("PORT", f.own().Port)
		err := cmp.Or(f.needIPv4(), dmlcRoot(env, f), dmlcCounts(env, f))
		dmlcHost(env, f)
		return err
	},
}

// dmlcRoot says where the scheduler is.
func dmlcRoot(env *environ.Env, f *Facts) error {
	uri := env.Get("DMLC_PS_ROOT_URI")
	unreachable := f.NodeCount > 1 && network.IsLoopback(uri)
	if root, ours := f.endpoint(roster.Scheduler, 0); ours {
		fromFile := slices.Contains(f.LaunchFileVars, "DMLC_PS_ROOT_URI")
		if fromFile && unreachable {
			f.Warn(fmt.Sprintf("the launch file's DMLC_PS_ROOT_URI=%s cannot serve several nodes; using %s", uri, root.Addr))
		}
		if !fromFile || unreachable {
			env.Set("DMLC_PS_ROOT_URI", root.Addr)
		}
		env.SetInt("DMLC_PS_ROOT_PORT", root.Port)
		return nil
	}
	switch addr, _ := netip.ParseAddr(uri); {
	case uri == "" || env.Get("DMLC_PS_ROOT_PORT") == "":
		return errors.New("no scheduler starts here, so the launch file must give DMLC_PS_ROOT_URI and DMLC_PS_ROOT_PORT")
	case !addr.Is4():
		return fmt.Errorf("DMLC_PS_ROOT_URI=%q is not an IPv4 address; give the scheduler's", uri)
	case unreachable:
		return fmt.Errorf("DMLC_PS_ROOT_URI=%s cannot serve several nodes; give the address of the scheduler's host", uri)
	}
	return nil
}

// dmlcCounts counts this launch's processes, unless a role is another launch's.
func dmlcCounts(env *environ.Env, f *Facts) error {
	_, scheduler := f.endpoint(roster.Scheduler, 0)
	count := func(name string, here int, elsewhere bool) error {
		switch {
		case slices.Contains(f.LaunchFileVars, name):
		case !elsewhere:
			env.SetInt(name, here)
		case env.Get(name) == "":
			return fmt.Errorf("part of the job starts elsewhere, so the launch file must give %s", name)
		}
		return nil
	}
	return cmp.Or(
		count("DMLC_NUM_WORKER", f.Plan.WorldSize, f.Plan.WorldSize == 0),
		count("DMLC_NUM_SERVER", f.Plan.Servers, f.Plan.Servers == 0 && (!scheduler || f.Plan.WorldSize == 0)),
	)
}

// dmlcHost gives the address to bind. With none, ps-lite takes that of
// DMLC_INTERFACE, or else of the first interface.
func dmlcHost(env *environ.Env, f *Facts) {
	own := f.own().Addr
	switch {
	case slices.Contains(f.LaunchFileVars, "DMLC_NODE_HOST") && f.NodeCount <= 1: // one address cannot be several nodes'
	case env.Get("DMLC_INTERFACE") != "":
		env.Unset("DMLC_NODE_HOST") // which would win
	case network.IsLoopback(own) && !network.IsLoopback(env.Get("DMLC_PS_ROOT_URI")): // peers started elsewhere cannot reach it
	default:
		env.Set("DMLC_NODE_HOST", own)
	}
}
