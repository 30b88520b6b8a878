package discover

// --rendezvous-dir. Rank 0 writes its contact info to a file. Nothing is taken on
// trust from the file's age: a stale one leads to no rendezvous, and members keep
// watching it until they are in one. A file of another user's is passed over.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

// Replaced says that another rank 0 has written the directory's file.
type Replaced struct{ node string }

func (r Replaced) Error() string {
	return fmt.Sprintf("another process, on %s, claims rank 0 too; give each job a --rendezvous-dir of its own", r.node)
}

// contactFiles lists the file's name, and others for when another user has taken that.
func (s *search) contactFiles() []string {
	name := filepath.Join(s.Dir, "rankshim-"+s.ID.Launcher+"-"+url.PathEscape(s.ID.Job))
	return []string{name, name + "~1", name + "~2", name + "~3"}
}

// isOurs reports whether a file has the owner that our own files get there. On a
// file server that maps users, that need not be our uid.
func (s *search) isOurs(info fs.FileInfo) bool {
	uid := func(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
	if !info.Mode().IsRegular() || uid(info) == os.Geteuid() {
		return info.Mode().IsRegular()
	}
	sample, err := os.CreateTemp(s.Dir, atomicfile.DraftPrefix)
	if err != nil {
		return false
	}
	defer func() { _, _ = sample.Close(), os.Remove(sample.Name()) }()
	own, err := sample.Stat()
	return err == nil && uid(own) == uid(info)
}

func viaDir(s *search) (*Route, error) {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot use --rendezvous-dir: %w", err)
	}
	if s.ID.Rank != 0 {
		return s.readDir()
	}
	c, files := newContactInfo(s.ID.Node), s.contactFiles()
	free := slices.IndexFunc(files, func(file string) bool {
		info, err := os.Lstat(file)
		return err != nil || s.isOurs(info)
	})
	if free < 0 {
		return nil, fmt.Errorf("%s and its other names are taken by other users; give --rendezvous-dir a directory of your own", files[0])
	}
	if err := atomicfile.Replace(files[free], []byte(c.String())); err != nil {
		return nil, fmt.Errorf("cannot write to --rendezvous-dir: %w", err)
	}
	p := s.dirPoint(c, true)
	p.Leave = func() error {
		if now, _ := s.readContactInfo(); now.id == c.id {
			_ = os.Remove(files[free]) // if it stays, it is merely stale
		}
		return nil
	}
	return p, nil
}

func (s *search) readDir() (*Route, error) {
	c, err := waiting.For(s.Limit, "rank 0 has not written "+s.contactFiles()[0]+"; check that it started, as this user, "+
		"and that all nodes share the directory",
		func(ctx context.Context) (contactInfo, error) { return s.nextContactInfo(ctx, "") })
	if err != nil {
		return nil, err
	}
	return s.dirPoint(c, false), nil
}

func (s *search) dirPoint(c contactInfo, mine bool) *Route {
	p := c.route(s.contactFiles()[0], s.ID.Node, mine)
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
	for _, path := range s.contactFiles() {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrPermission) {
			return contactInfo{}, err
		} else if err == nil && s.isOurs(info) {
			return readSame(path, info)
		}
	}
	return contactInfo{}, fs.ErrNotExist
}

// readSame reads only the file that was judged, and not one that has taken its name since.
func readSame(path string, judged fs.FileInfo) (contactInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return contactInfo{}, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !os.SameFile(info, judged) {
		return contactInfo{}, fs.ErrNotExist
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return contactInfo{}, err
	}
	return parseContactInfo(string(text))
}
