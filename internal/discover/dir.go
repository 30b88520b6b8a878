package discover

// --rendezvous-dir. Rank 0 writes its card to a file. Nothing is taken on trust
// from the file's age: a stale card leads to no meeting, and members keep
// watching the file until they are in one.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// replaced says that another card has taken the place of the one in use.
type replaced struct{ node string }

func (r replaced) Error() string {
	return fmt.Sprintf("another process, on %s, claims rank 0 too; give each job a --rendezvous-dir of its own", r.node)
}

func (s *search) cardFile() string {
	return filepath.Join(s.Dir, "rankshim-"+s.ID.Launcher+"-"+url.PathEscape(s.ID.Job))
}

func viaDir(s *search) (*place, error) {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot use --rendezvous-dir: %w", err)
	}
	if s.ID.Rank != 0 {
		return s.readDir()
	}
	c := newCard(s.ID.Node)
	draft := s.cardFile() + "." + c.id
	err := os.WriteFile(draft, []byte(c.String()), 0o600)
	if err == nil {
		err = os.Rename(draft, s.cardFile())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to --rendezvous-dir: %w", err)
	}
	p := s.dirPlace(c, true)
	p.leave = func(bool) error {
		if now, _ := s.readCard(); now.id == c.id {
			_ = os.Remove(s.cardFile()) // if it stays, it is merely stale
		}
		return nil
	}
	return p, nil
}

func (s *search) readDir() (*place, error) {
	var c card
	err := s.wait("rank 0 has not written "+s.cardFile()+"; check that it started and that all nodes share the directory",
		func() (err error) {
			c, err = s.nextCard(s.ctx, "")
			return err
		})
	if err != nil {
		return nil, err
	}
	return s.dirPlace(c, false), nil
}

func (s *search) dirPlace(c card, mine bool) *place {
	p := c.place(s.cardFile(), s.ID.Node, mine)
	p.watch = func(ctx context.Context) error {
		next, err := s.nextCard(ctx, c.id)
		if err != nil {
			return err
		}
		return replaced{next.node}
	}
	return p
}

// nextCard polls for a card other than the known one, gently on a large job.
func (s *search) nextCard(ctx context.Context, known string) (card, error) {
	for began := time.Now(); ; {
		c, err := s.readCard()
		if err == nil && c.id != known {
			return c, nil
		} else if errors.Is(err, fs.ErrPermission) && known == "" {
			return c, fmt.Errorf("cannot use --rendezvous-dir: %w", err)
		}
		pause := 5*time.Millisecond + time.Duration(s.ID.Size)*time.Millisecond/2 + min(time.Since(began)/20, time.Second)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return c, context.Cause(ctx)
		}
	}
}

func (s *search) readCard() (card, error) {
	// Opening the directory makes an NFS client check its cached names, among
	// them "no such file", which it would otherwise believe for a minute.
	if dir, err := os.Open(s.Dir); err == nil {
		_, _ = dir.Readdirnames(1)
		_ = dir.Close()
	}
	text, err := os.ReadFile(s.cardFile())
	if err != nil {
		return card{}, err
	}
	return parseCard(string(text))
}
