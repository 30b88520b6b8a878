package spec

// gRPC, and so JAX and TensorFlow, sends even a job's own traffic to the site's web
// proxy, and hangs. The job's hosts are exempted, so that downloads still use it.

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
)

var proxyVariables = []string{"http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY"}

func bypassProxy(env *environ.Env, p Placement) {
	if !slices.ContainsFunc(proxyVariables, func(name string) bool { return env.Get(name) != "" }) {
		return
	}
	coordinator, _, _ := net.SplitHostPort(env.Get("JAX_COORDINATOR_ADDRESS"))
	hosts := []string{p.MasterAddr, coordinator}
	for _, e := range p.Endpoints {
		hosts = append(hosts, e.Addr)
	}
	// Most programs read the first of these that is set, so a new one starts from the next.
	exempt := cmp.Or(env.Get("no_proxy"), env.Get("NO_PROXY"))
	env.From("the job's hosts bypass the proxy")
	if env.Get("no_grpc_proxy") != "" || exempt == "*" { // gRPC does not take "*" for all
		env.Set("no_grpc_proxy", withHosts(env.Get("no_grpc_proxy"), hosts))
	}
	if exempt != "*" {
		env.Set("NO_PROXY", withHosts(cmp.Or(env.Get("NO_PROXY"), exempt), hosts))
		env.Set("no_proxy", withHosts(exempt, hosts))
	}
}

func withHosts(list string, hosts []string) string {
	entries, have := []string{list}, map[string]bool{"": true}
	for entry := range strings.SplitSeq(list, ",") {
		have[strings.TrimSpace(entry)] = true
	}
	for _, host := range hosts {
		if !have[host] {
			entries, have[host] = append(entries, host), true
		}
	}
	return strings.TrimPrefix(strings.Join(entries, ","), ",")
}
