package framework

// Endpoints as frameworks write them.

import (
	"fmt"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/words"
)

func (f *Facts) master() string { return environ.Endpoint(f.MasterAddr, f.MasterPort) }

func (f *Facts) endpoint(role roster.Role, index int) (roster.Endpoint, bool) {
	for _, e := range f.Endpoints {
		if e.Role == role && e.Index == index {
			return e, true
		}
	}
	return roster.Endpoint{}, false
}

func (f *Facts) own() roster.Endpoint {
	e, _ := f.endpoint(f.Role, f.Index)
	return e
}

// list gives a role's endpoints as host:port, by index.
func (f *Facts) list(role roster.Role) []string {
	var list []string
	for _, e := range f.Endpoints {
		if e.Role == role {
			list = append(list, environ.Endpoint(e.Addr, e.Port))
		}
	}
	return list
}

func (f *Facts) needIPv4() error {
	for _, e := range f.Endpoints {
		if strings.Contains(e.Addr, ":") {
			return fmt.Errorf("it needs IPv4, but the nodes reach each other at %s; choose an IPv4 network with --interface=CIDR", e.Addr)
		}
	}
	return nil
}

// portVariable gives 0 if name is unset.
func portVariable(env *environ.Env, name string) (int, error) {
	if env.Get(name) == "" {
		return 0, nil
	}
	port, ok := words.Int(env.Get(name), 1, 65535)
	if !ok {
		return 0, fmt.Errorf("%s=%q is not a port from 1 to 65535", name, env.Get(name))
	}
	return port, nil
}
