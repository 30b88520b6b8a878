package rendezvous

// A member: find the host, do what it asks, and wait for start or fail. A
// member that must give up tells the host and lets it speak, because only the
// host knows who is missing.

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/rankshim/rankshim/internal/network"
)

func attend(ctx context.Context, cfg *Config, h *host) (*Group, error) {
	m := &hello{
		Version: version, Job: jobTag(cfg.Job), Rank: cfg.Rank, Size: cfg.Size, Node: cfg.Node, Nonce: rand.Text(),
		Secret: cfg.Secret != "", Stay: cfg.Stay, SeparateLogs: cfg.SeparateLogs, LocalSize: cfg.LocalSize,
		MasterAddr: cfg.MasterAddr, MasterPort: cfg.MasterPort, Note: cfg.Note,
	}
	var master *door
	own := cfg.Err
	if own == nil && cfg.Rank == 0 {
		master, own = offerMaster(cfg, h, m)
		defer master.close()
	} else if own == nil && cfg.Interface != "" {
		_, own = network.Addrs(cfg.Interface)
	}
	patience := cfg.Timeout
	if own != nil {
		m.Failure, patience = asFailure(own), min(patience, linger)
	}
	deadline := time.NewTimer(patience)
	defer deadline.Stop()

	events, done := make(chan event, 1), make(chan struct{})
	p, err := seek(ctx, cfg, h, m, deadline.C, func(p *peer) { p.listen(events, done) })
	if err != nil && own != nil {
		return nil, own
	} else if err != nil {
		return nil, err
	}
	group, err := await(ctx, cfg, p, events, master, deadline)
	if err == nil {
		group.Point = Point{Host: h != nil}
		if h == nil && cfg.LocalSize != cfg.Size {
			group.Point.Hosts = []string{network.IP(p.conn.RemoteAddr())}
		}
		if cfg.Stay {
			group.ToHost = newLink([]*peer{p}, events, done)
			return group, nil
		}
	}
	close(done)
	p.close()
	return group, err
}

func await(ctx context.Context, cfg *Config, p *peer, events <-chan event, master *door, deadline *time.Timer) (*Group, error) {
	probing, cancel := context.WithCancel(context.Background())
	defer cancel()
	interrupted := ctx.Done()
	var gaveUp error
	giveUp := func(m message, err error) {
		p.send(m)
		gaveUp, interrupted = err, nil
		deadline.Reset(lastWord)
	}
	for {
		select {
		case <-interrupted:
			giveUp(message{Kind: kindFail, Failure: asFailure(context.Cause(ctx))}, context.Cause(ctx))
		case <-deadline.C:
			if gaveUp != nil {
				return nil, gaveUp
			}
			giveUp(message{Kind: kindTimeout, Text: span(cfg.Timeout)},
				lostHost(cfg, p.hello, "timed out after "+span(cfg.Timeout)+": the meeting's host, %s, has stopped answering"))
		case e := <-events:
			switch {
			case e.err != nil:
				return nil, lostHost(cfg, p.hello, "the meeting's host, %s, died while waiting for the job to start")
			case e.Kind == kindFail:
				return nil, e.Failure
			case e.Kind == kindProbe:
				go func() {
					if answer := knock(probing, cfg.Job, *e.Probe); probing.Err() == nil {
						p.send(message{Kind: kindProbe, Probe: answer})
					}
				}()
			case e.Kind == kindRelease:
				master.close()
				p.send(message{Kind: kindRelease})
			case e.Kind == kindStart:
				// Too late to give up: the others are starting, and would hang.
				return e.Group, nil
			}
		}
	}
}

// lostHost has the rank after the host's tell of it. On one node that is enough.
func lostHost(cfg *Config, host *hello, format string) error {
	others := cfg.Rank != (host.Rank+1)%cfg.Size
	return &Failure{Reason: fmt.Sprintf(format, host.name()), Common: others, Reported: others && cfg.LocalSize == cfg.Size}
}
