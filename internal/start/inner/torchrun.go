package inner

// torchrun reads each option from a PET_ variable too. Package framework sets the four that
// give the job's shape, whatever the command, since a front end may run torchrun out of sight.

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
)

var torchrunBare = []string{"h", "help", "standalone", "m", "module", "no_python", "run_path", "virtual_local_rank", "use_env"}

var torchrun = kind{
	names: []string{"torchrun", "torch.distributed.run", "torch.distributed.launch"},
	bare:  torchrunBare,
	check: checkTorchrun,
	tell: func(l *Launcher, env *environ.Env, s Shape) []string {
		if backend := l.option("rdzv_backend", env); backend != "" && backend != "static" { // it would look on localhost
			l.setEndpoint(env, s)
		}
		return nil
	},
}

// tune runs a recipe in its own process unless it has one of torchrun's options.
// With such an option, tune runs torchrun as --standalone, unless it is given an endpoint.
var tune = kind{
	names:  []string{"tune run"},
	bare:   torchrunBare,
	starts: func(l *Launcher, _ Node) bool { return len(l.options) > 0 },
	check:  checkTorchrun,
	tell: func(l *Launcher, env *environ.Env, s Shape) []string {
		l.setEndpoint(env, s)
		return nil
	},
}

// option also finds the start of a name, as in --nnode, and the option's variable.
func (l *Launcher) option(name string, env *environ.Env) string {
	for length := len(name); length >= len("nn"); length-- {
		if value, given := l.options[name[:length]]; given {
			return cmp.Or(value, "1")
		}
	}
	return env.Get("PET_" + strings.ToUpper(name))
}

func checkTorchrun(l *Launcher, n Node, nodes int) (warning string, refusal error) {
	if standalone := l.option("standalone", n.Env); standalone != "" && standalone != "0" {
		return "", fmt.Errorf("%s has --standalone, so each of the %d nodes would train alone; remove that option%s",
			l.Name, nodes, separately)
	}
	count := l.option("nnodes", n.Env)
	host, _, _ := strings.Cut(cmp.Or(l.option("rdzv_endpoint", n.Env), l.option("master_addr", n.Env)), ":")
	if isOwn := host == "localhost" || strings.HasPrefix(host, "127."); isOwn && strings.HasPrefix(count, "1:") {
		return "", fmt.Errorf("%s looks for other nodes at %s, so each would train alone; remove its --nnodes and that address%s",
			l.Name, host, separately)
	} else if isOwn {
		return fmt.Sprintf("%s looks for the other nodes at %s, where it will not find them; "+
			"remove that address, and rankshim gives the master's", l.Name, host), nil
	}
	return l.checkCount("--nnodes", count, nodes)
}

func (l *Launcher) setEndpoint(env *environ.Env, s Shape) {
	addr := cmp.Or(strings.Trim(l.option("master_addr", env), "[]"), s.MasterAddr)
	port := cmp.Or(l.option("master_port", env), environ.Number(s.MasterPort))
	if strings.Contains(addr+port, "$") { // a script's own variables
		addr, port = s.MasterAddr, environ.Number(s.MasterPort)
	}
	env.Default("PET_RDZV_ENDPOINT", net.JoinHostPort(addr, port))
}
