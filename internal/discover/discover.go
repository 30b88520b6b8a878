// Package discover finds a job's meeting point, with no configuration where the
// launcher allows it, and takes this process to the meeting.
//
// The way is chosen from facts that are the same on every rank: a directory
// that the user gave; else loopback, if all ranks are on one node; else the
// launcher's own way; else the master address. That comes last so that a wrong
// one is refuted at the meeting, and is not waited for.
package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/rendezvous"
)

// Finder takes one process to its job's meetings.
type Finder struct {
	ID    bootstrap.Identity
	Dir   string // a shared directory to meet through, if the user gave one
	Trace func(format string, args ...any)

	last *place
}

// A place is where, and as which job, to meet.
type place struct {
	way    string
	job    string
	secret string
	point  rendezvous.Point
	doubt  string // why ranks might be missing, if they are
	// watch, if set, returns an error once the place has turned out to be stale.
	watch func(context.Context) error
	// leave, if set, is called after the meeting, and told whether it succeeded.
	leave func(met bool) error
}

type way func(*search) (*place, error)

// ways lists the launchers that have a way of their own.
var ways = map[string]way{
	"slurm":   viaSlurm,
	"openmpi": viaOpenMPI,
	"hydra":   viaPMI,
	"jsrun":   viaHostFile("LSB_DJOB_RANKFILE", 1),
	"pals":    viaHostFile("PBS_NODEFILE", 0),
}

// noWay is why a launcher's way is closed to every rank alike.
type noWay struct{ error }

type search struct {
	*Finder
	ctx context.Context // ends at the deadline
	cfg rendezvous.Config
}

// Join fills in cfg's job, ranks and meeting point, and meets. A later call
// meets again at the same host, for a restart.
func (f *Finder) Join(ctx context.Context, cfg rendezvous.Config) (*rendezvous.Group, error) {
	cfg.Rank, cfg.Size, cfg.Node = f.ID.Rank, f.ID.Size, f.ID.Node
	cfg.Nodes, cfg.LocalSize = f.ID.Nodes, f.ID.LocalSize
	if cfg.Err != nil { // its own news is worth more than a long search
		cfg.Timeout = min(cfg.Timeout, firstProgress)
	}
	deadline := time.Now().Add(cfg.Timeout)
	searching, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	s := &search{Finder: f, ctx: searching, cfg: cfg}

	p, err := s.find()
	if err != nil && cfg.Err != nil {
		return nil, cfg.Err
	} else if err != nil {
		return nil, err
	}
	group, moved, err := s.attend(ctx, p, deadline)
	leave := p.leave
	for moved { // only a directory's file can be stale
		if p, err = s.readDir(); err != nil {
			break
		}
		group, moved, err = s.attend(ctx, p, deadline)
	}
	if leave != nil {
		err = cmp.Or(err, leave(err == nil))
	}
	if err != nil {
		return nil, err
	}
	f.last = &place{way: "the last meeting", job: p.job + "+", secret: p.secret, point: group.Point}
	return group, nil
}

func (s *search) attend(ctx context.Context, p *place, deadline time.Time) (_ *rendezvous.Group, moved bool, _ error) {
	cfg := s.cfg
	cfg.Job, cfg.Point, cfg.Timeout = p.job, p.point, max(time.Until(deadline), time.Millisecond)
	if cfg.Secret == "" {
		cfg.Secret = p.secret
	}
	if p.doubt != "" {
		cfg.Report = func(text string, forAll bool) {
			if strings.Contains(text, "; missing rank") {
				text += "; " + p.doubt
			}
			s.cfg.Report(text, forAll)
		}
	}
	s.Trace("meeting by way of %s: hosts %v, may host: %t, secret: %t", p.way, p.point.Hosts, p.point.Host, cfg.Secret != "")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if p.watch != nil {
		go func() { cancel(p.watch(ctx)) }()
	}
	group, err := rendezvous.Join(ctx, cfg)
	return group, err != nil && errors.As(context.Cause(ctx), new(replaced)), err
}

func (s *search) find() (*place, error) {
	id := s.ID
	own := ways[id.Launcher]
	switch {
	case s.last != nil:
		return s.last, nil
	case id.Size == 1 && !attached:
		return &place{way: "being alone"}, nil
	case s.Dir != "" && !attached:
		return viaDir(s)
	case id.LocalSize == id.Size && !attached:
		job := id.Job
		if job == "" && id.Launcher == "hydra" {
			job = pmiProxy()
		}
		if job != "" {
			return &place{way: "loopback", job: id.Launcher + job, secret: openMPISecret(id), point: rendezvous.Point{Host: true}}, nil
		}
	}
	why := fmt.Errorf("the %s launcher does not say where rank 0 is", id.Launcher)
	if own != nil {
		p, err := own(s)
		if closed := (noWay{}); !errors.As(err, &closed) {
			return p, err
		}
		why = err
	}
	if s.cfg.MasterAddr == "" {
		return nil, common("the %d ranks have no way to meet: %v; set MASTER_ADDR or --master-addr to rank 0's host, "+
			"or --rendezvous-dir to a directory that all nodes share", id.Size, why)
	}
	// Ranks may spell the address differently, so only the port names the job.
	p := &place{
		way: "the master address", job: id.Job + ":" + strconv.Itoa(s.cfg.MasterPort),
		point: rendezvous.Point{Hosts: []string{s.cfg.MasterAddr}, Host: id.Rank == 0},
	}
	if !s.cfg.Stay { // or its connections would keep the trainer off the port
		p.point.Port = s.cfg.MasterPort
	}
	return p, nil
}

// common is a failure that the other ranks come to by themselves.
func common(format string, args ...any) error {
	return &rendezvous.Failure{Reason: fmt.Sprintf(format, args...), Common: true}
}

const firstProgress = 10 * time.Second

// wait runs work, which cannot be interrupted, and tells of a long wait for it.
func (s *search) wait(what string, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for pause, waited := firstProgress, firstProgress; ; pause, waited = time.Minute, waited+time.Minute {
		select {
		case err := <-done:
			if s.ctx.Err() == nil {
				return err
			}
		case <-time.After(pause):
			s.cfg.Report(fmt.Sprintf("still waiting after %s: %s", waited, what), false)
		case <-s.ctx.Done():
			if cause := context.Cause(s.ctx); cause != context.DeadlineExceeded {
				return cause
			}
			return common("timed out after %s: %s", s.cfg.Timeout, what)
		}
	}
}

// amongHosts has rank 0 host, and the others look for it on the first hosts.
func (s *search) amongHosts(way string, hosts []string) *place {
	p := &place{way: way, job: s.ID.Launcher + s.ID.Job, point: rendezvous.Point{Host: s.ID.Rank == 0}}
	for _, host := range hosts {
		if s.ID.Rank != 0 && len(p.point.Hosts) < 64 && !slices.Contains(p.point.Hosts, host) {
			p.point.Hosts = append(p.point.Hosts, host)
		}
	}
	return p
}

func viaHostFile(variable string, skip int) way {
	return func(s *search) (*place, error) {
		text, err := os.ReadFile(os.Getenv(variable))
		hosts := strings.Fields(string(text))
		if err != nil || len(hosts) <= skip {
			return nil, noWay{fmt.Errorf("%s=%q is not a readable list of hosts", variable, os.Getenv(variable))}
		}
		return s.amongHosts(variable, hosts[skip:]), nil
	}
}
