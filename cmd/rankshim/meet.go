package main

// The meeting, from the task's offer to its place in the job.

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/environ"
	"github.com/rankshim/rankshim/internal/plan"
	"github.com/rankshim/rankshim/rendezvous"
)

// bigJob is the size from which the meeting's host gains from several threads.
const bigJob = 256

// A place is this task's part in one attempt at a stage.
type place struct {
	*stage
	group     *rendezvous.Group
	share     plan.Share
	endpoints []plan.Endpoint
	iface     string // the interface that libraries must be told to use, if any
}

func (j *job) meet(st *stage) (*place, error) {
	if j.hasMet() {
		p, warnings, err := j.guess(st)
		if err == nil && (j.id.Rank == 0 || j.strict) {
			err = j.heed(warnings)
		}
		return p, err
	}
	offer := st.offer
	offer.Warnings = j.warnings
	note, _ := json.Marshal(offer)
	iface := j.findInterface()
	group, err := j.join(rendezvous.Config{
		Note: note, Stay: j.stays(),
		Decide: func(roll rendezvous.Roll) ([][]byte, error) { return j.decide(st, roll) },
	})
	if err != nil {
		return nil, err
	}
	j.trace("master is %s", environ.Endpoint(group.MasterAddr, group.MasterPort))
	p := &place{stage: st, group: group, iface: iface(group)}
	if err := json.Unmarshal(group.Reply, &p.share); err != nil {
		return nil, fmt.Errorf("the meeting's host makes no sense; install the same rankshim on every node: %w", err)
	}
	j.run = cmp.Or(j.run, p.share.Run)
	p.share.Run = j.run
	if st.frameworks.Needs().Endpoints && !j.check {
		err = j.gatherEndpoints(p)
	}
	if group.ToHost != nil && (err != nil || !j.supervised()) {
		hangUp(group)
	}
	return p, err
}

// stays is true if the ranks have more to say to each other after the start.
func (j *job) stays() bool { return !j.check && (j.supervised() || j.needs().Endpoints) }

// failJob takes this task's problem to the meeting, so that the other ranks do
// not wait for it, and the problem that all have is told once.
func (j *job) failJob(problem error) error {
	if j.hasMet() {
		return problem
	}
	_, err := j.join(rendezvous.Config{Err: asFailure(problem), Stay: j.stays()})
	return cmp.Or(err, problem)
}

func (j *job) join(cfg rendezvous.Config) (*rendezvous.Group, error) {
	if j.id.Size >= bigJob {
		runtime.GOMAXPROCS(min(runtime.NumCPU(), 4))
	}
	cfg.Secret, cfg.Timeout, cfg.Interface, cfg.SeparateLogs = j.secret, j.timeout, j.iface, j.separateLogs()
	cfg.MasterAddr, cfg.MasterPort = j.id.MasterAddr, j.id.MasterPort
	cfg.Report = func(text string, forAll bool) {
		if forAll || j.speaks() {
			say(text)
		}
	}
	group, err := j.finder.Join(j.preemption.ctx, cfg)
	if err != nil && asFailure(err).Common {
		err = j.leaveToAFew(err)
	}
	return group, err
}

// decide runs once for the job, on the meeting's host.
func (j *job) decide(st *stage, roll rendezvous.Roll) ([][]byte, error) {
	whole, err := plan.Decide(roll, st.rules)
	if err != nil {
		return nil, err
	}
	if j.check {
		survey := whole.Survey(j.id.Launcher)
		whole.Shares[0].Survey = &survey
	} else if j.restarts == 0 {
		if err := j.heed(whole.Warnings); err != nil {
			return nil, err
		}
	}
	run := time.Now().UTC().Format("20060102-150405-")
	if j.id.Launcher == "slurm" {
		run += j.id.Job + "-"
	}
	run += strings.ToLower(rand.Text()[:6])
	replies := make([][]byte, len(whole.Shares))
	for i, share := range whole.Shares {
		share.Run = run
		replies[i], _ = json.Marshal(share)
	}
	return replies, nil
}
