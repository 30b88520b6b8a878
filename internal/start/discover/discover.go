// Package discover finds a job's rendezvous server, with no configuration where the
// launcher allows it.
//
// The way is chosen from facts that are the same on every rank: a directory
// that the user gave; else loopback, if all ranks are on one node; else the
// launcher's own way; else the master address. That comes last so that a wrong
// one is reported by the rendezvous at once, and not after the timeout.
package discover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/rendezvous"
)

// Request describes the task that is looking.
type Request struct {
	ID    bootstrap.Identity // with the user's master, if any
	Dir   string             // a shared directory for the rendezvous, if the user gave one
	Stay  bool               // the rendezvous's connections will stay open
	Limit waiting.Limit
	// SpokePMI says that AttachPMIPort has, so that the relay is needed in any case.
	SpokePMI bool
}

// Route is where, and as which job, to join the rendezvous.
type Route struct {
	Way     string // how it was found
	Job     string
	Secret  string
	Point   rendezvous.Point
	OneNode bool // the job is known to have no other

	// Watch, if set, returns a Replaced error once the point has turned out to be
	// stale. Next then gives the new one.
	Watch func(context.Context) error
	Next  func() (*Route, error)
	// Leave, if set, must be called after the rendezvous, even if that failed.
	Leave func() error
}

// NoWay says that no rank can find the others.
type NoWay struct{ error }

// A way is what one launcher offers. Any field may be left out.
type way struct {
	find   func(*search) (*Route, error)
	job    func() string // names a job of one node, if its variables do not
	secret func() string // of such a job
}

var ways = map[string]way{
	"slurm":   {find: viaSlurm},
	"openmpi": {find: viaOpenMPI, secret: openMPISecret},
	"hydra":   {find: viaHydra, job: pmiProxy},
	"flux":    {find: viaPMI},
	"jsrun":   {find: viaHostFile("LSB_DJOB_RANKFILE", 1)},
	"pals":    {find: viaHostFile("PBS_NODEFILE", 0)},
}

type search struct {
	Request
	ctx context.Context // ends at the deadline
}

// Find returns the route to the job's rendezvous.
func Find(ctx context.Context, r Request) (*Route, error) {
	ctx, cancel := context.WithDeadline(ctx, r.Limit.Deadline())
	defer cancel()
	s, id, own := &search{r, ctx}, r.ID, ways[r.ID.Launcher]
	switch {
	case r.SpokePMI:
	case id.Size == 1:
		if err := s.awaitOwnName(); err != nil {
			return nil, err
		}
		return &Route{Way: "being alone"}, nil
	case r.Dir != "":
		return viaDir(s)
	case id.LocalSize == id.Size:
		if p := own.onOneNode(id); p != nil {
			return p, nil
		}
	}
	why := fmt.Errorf("the %s launcher does not say where rank 0 is", id.Launcher)
	if own.find != nil {
		p, err := own.find(s)
		if !errors.As(err, new(NoWay)) {
			return p, err
		}
		why = err
	}
	if id.MasterAddr == "" {
		return nil, NoWay{fmt.Errorf("the %d ranks have no way to find each other: %v; set MASTER_ADDR or --master-addr to rank 0's host, "+
			"or --rendezvous-dir to a directory that all nodes share", id.Size, why)}
	}
	// Ranks may spell the address differently, so only the port names the job.
	p := &Route{
		Way: "the master address", Job: id.Job + ":" + strconv.Itoa(id.MasterPort),
		Point: rendezvous.Point{Hosts: []string{id.MasterAddr}, Host: id.Rank == 0}, OneNode: isOneNode(id),
	}
	if !r.Stay { // or its connections would keep the trainer off the port
		p.Point.Port = id.MasterPort
	}
	return p, nil
}

// isOneNode judges a job that is found by its master address.
func isOneNode(id bootstrap.Identity) bool {
	// Kubeflow tells rank 0 "localhost", and the others its name.
	kubeflow := id.Rank == 0 && id.MasterAddr == "localhost" && os.Getenv("MASTER_ADDR") == "localhost"
	return id.LocalSize == id.Size || id.LocalSize == 0 && network.IsLoopback(id.MasterAddr) && !kubeflow
}

// awaitOwnName is for a lone pod, whose name resolves only some time after it
// starts. Several ranks wait for the name as they look for each other.
func (s *search) awaitOwnName() error {
	name := s.ID.MasterAddr
	if name == "" || !s.ID.Traits().SeparateLogs {
		return nil
	}
	_, err := waiting.For(s.Limit, "the master's name "+name+" does not resolve; check the job's service and the name",
		func(ctx context.Context) (bool, error) {
			for len(network.Resolve(ctx, name)) == 0 {
				if !waiting.Sleep(ctx, 250*time.Millisecond) {
					return false, context.Cause(ctx)
				}
			}
			return true, nil
		})
	return err
}

// onOneNode returns nil if nothing tells this job from others on the node.
func (w way) onOneNode(id bootstrap.Identity) *Route {
	if id.Job == "" && w.job != nil {
		id.Job = w.job()
	}
	if id.Job == "" {
		return nil
	}
	p := &Route{Way: "loopback", Job: id.Launcher + id.Job, Point: rendezvous.Point{Host: true}, OneNode: true}
	if w.secret != nil {
		p.Secret = w.secret()
	}
	return p
}

// amongHosts has rank 0 serve, and the others look for it on the first hosts.
func (s *search) amongHosts(way string, hosts []string) *Route {
	p := &Route{Way: way, Job: s.ID.Launcher + s.ID.Job, Point: rendezvous.Point{Host: s.ID.Rank == 0}}
	for _, host := range hosts {
		if s.ID.Rank != 0 && len(p.Point.Hosts) < 64 && !slices.Contains(p.Point.Hosts, host) {
			p.Point.Hosts = append(p.Point.Hosts, host)
		}
	}
	return p
}

func viaHostFile(variable string, skip int) func(*search) (*Route, error) {
	return func(s *search) (*Route, error) {
		text, err := os.ReadFile(os.Getenv(variable))
		hosts := strings.Fields(string(text))
		if err != nil || len(hosts) <= skip {
			return nil, NoWay{fmt.Errorf("%s=%q is not a readable list of hosts", variable, os.Getenv(variable))}
		}
		return s.amongHosts(variable, hosts[skip:]), nil
	}
}
