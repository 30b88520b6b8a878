package discover

// --rendezvous-dir. Rank 0 writes its contact info to a file. Nothing is taken on
// trust from the file's age: a stale one leads to no rendezvous, and members keep
// watching it until they are in one.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Replaced says that another rank 0 has written the directory's file.
type Replaced struct{ node string }

func (r Replaced) Error() string {
	return fmt.Sprintf("another process, on %s, claims rank 0 too; give each job a --rendezvous-dir of its own", r.node)
}

func (s *search) contactFile() string {
	return filepath.Join(s.Dir, "rankshim-"+s.ID.Launcher+"-"+url.PathEscape(s.ID.Job))
}

func viaDir(s *search) (*Route, error) {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot use --rendezvous-dir: %w", err)
	}
	if s.ID.Rank != 0 {
		return s.readDir()
	}
	c := newContactInfo(s.ID.Node)
	if err := atomicfile.Replace(s.contactFile(), []byte(c.String())); err != nil {
		return nil, fmt.Errorf("cannot write to --rendezvous-dir: %w", err)
	}
	p := s.dirPoint(c, true)
	p.Leave = func() error {
		if now, _ := s.readContactInfo(); now.id == c.id {
			_ = os.Remove(s.contactFile()) // if it stays, it is merely stale
		}
		return nil
	}
	return p, nil
}

func (s *search) readDir() (*Route, error) {
	c, err := waiting.For(s.Limit, "rank 0 has not written "+s.contactFile()+"; check that it started and that all nodes share the directory",
		func(ctx context.Context) (contactInfo, error) { return s.nextContactInfo(ctx, "") })
	if err != nil {
		return nil, err
	}
	return s.dirPoint(c, false), nil
}

func (s *search) dirPoint(c contactInfo, mine bool) *Route {
	p := c.route(s.contactFile(), s.ID.Node, mine)
	p.Next = s.readDir
	p.Watch = func(ctx context.Context) error {
		next, err := s.nextContactInfo(ctx, c.id)
		if err != nil {
			return err
		}
		return Replaced{next.node}
	}
	return p
}

// nextContactInfo polls for an entry other than the known one, gently on a large job.
func (s *search) nextContactInfo(ctx context.Context, known string) (contactInfo, error) {
	for began := time.Now(); ; {
		c, err := s.readContactInfo()
		if err == nil && c.id != known {
			return c, nil
		} else if errors.Is(err, fs.ErrPermission) && known == "" {
			return c, fmt.Errorf("cannot use --rendezvous-dir: %w", err)
		}
		pause := 5*time.Millisecond + time.Duration(s.ID.Size)*time.Millisecond/2 + min(time.Since(began)/20, time.Second)
		if !waiting.Sleep(ctx, pause) {
			return c, context.Cause(ctx)
		}
	}
}

func (s *search) readContactInfo() (contactInfo, error) {
	// Opening the directory makes an NFS client check its cached names, among
	// them "no such file", which it would otherwise believe for a minute.
	if dir, err := os.Open(s.Dir); err == nil {
		_, _ = dir.Readdirnames(1)
		_ = dir.Close()
	}
	text, err := os.ReadFile(s.contactFile())
	if err != nil {
		return contactInfo{}, err
	}
	return parseContactInfo(string(text))
}
