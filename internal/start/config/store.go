// The resolved file has the original's name, in a folder that looks like the
// original's: its whole path is made again, with a link to each neighbour on the
// way. So a relative include, even ../base.yaml, leads where it did.
//
//	/tmp/rankshim-config-1000/HASH/home/me/conf/run.yaml    the copy
//	/tmp/rankshim-config-1000/HASH/home/me/conf/base.yaml   a link
//
// HASH is of the path and the content, so all ranks of a node and all repeats of
// a launch share one folder, and racing writers write the same bytes.

package config

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
)

const (
	sumBytes = 12
	// In a folder with more entries, only those that the config mentions are linked.
	crowded = 256
)

type store struct {
	original string // absolute, with no link among its folders
	mirror   string // the folder HASH; "" if nothing needs it
	flat     string // the file in --resolved-dir, if that is given
}

// place decides where the resolved file goes, and how the arguments change.
func (r *Result) place(dir string, uses []use) {
	name := r.File
	if uses != nil {
		name = uses[0].path // as the trainer knows it
	}
	folder, base := filepath.Split(name)
	r.original = filepath.Join(physical(folder), base)
	owner := "rankshim-config-" + strconv.Itoa(os.Geteuid())
	hash := digest(append([]byte(r.original+"\x00"), r.Content...))
	if dir == "" {
		r.mirror, _ = filepath.Abs(filepath.Join(os.TempDir(), owner, hash)) // the trainer may change directory
	} else {
		r.flat, _ = filepath.Abs(filepath.Join(dir, owner+"-"+digest(r.Content)+filepath.Ext(r.File)))
		if uses != nil {
			r.mirror = filepath.Join(filepath.Dir(r.flat), owner+"-"+hash)
		}
	}
	r.Replaced = map[string]string{}
	for _, u := range uses {
		r.Replaced[u.arg] = strings.TrimSuffix(u.arg, u.path) + r.mirror + r.original
	}
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:sumBytes])
}

// physical follows links and .. as the kernel does, which filepath.Abs does not.
func physical(dir string) string {
	if !filepath.IsAbs(dir) {
		here, _ := os.Getwd()
		dir = here + "/" + dir
	}
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		return real
	}
	return dir
}

// Path is where Write puts the resolved file, or "" if there is no config.
func (r *Result) Path() string {
	if r.flat != "" {
		return r.flat
	}
	return r.mirror + r.original
}

// Write stores the resolved file, if there is a config. Any number of
// processes may do so at once.
func (r *Result) Write() error {
	if r.File == "" {
		return nil
	}
	if err := r.write(); err != nil && r.flat != "" {
		return fmt.Errorf("cannot write the resolved config: %w; give --resolved-dir a directory that you can write to", err)
	} else if err != nil {
		return fmt.Errorf("cannot write the resolved config: %w; set TMPDIR to a directory of your own", err)
	}
	return nil
}

func (r *Result) write() error {
	if r.flat != "" {
		if err := r.put(r.flat, 0o777); err != nil || r.mirror == "" {
			return err
		}
	} else if err := makePrivate(filepath.Dir(r.mirror), os.Geteuid()); err != nil {
		return err
	} else if now := time.Now(); os.Chtimes(r.mirror, now, now) != nil {
		prune(filepath.Dir(r.mirror)) // first, in case the disk is full
	}
	// Before the links, so that none can take the place of the copy or of its folders.
	if err := r.put(r.mirror+r.original, 0o700); err != nil {
		return err
	}
	for dir := r.original; dir != "/"; {
		dir = filepath.Dir(dir)
		if err := r.linkNeighbours(dir); err != nil {
			return err
		}
	}
	return nil
}

// put leaves a good copy in place: on NFS, replacing it would break its readers.
func (r *Result) put(path string, folderMode fs.FileMode) error {
	if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, r.Content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return err
	}
	return atomicfile.Replace(path, r.Content)
}

func (r *Result) linkNeighbours(dir string) error {
	entries, _ := os.ReadDir(dir) // a parent need not be readable
	for _, entry := range entries {
		name := entry.Name()
		stem := strings.TrimSuffix(name, filepath.Ext(name)) // Hydra leaves .yaml out
		if len(entries) > crowded && (stem == "" || !bytes.Contains(r.Content, []byte(stem))) {
			continue
		}
		if err := os.Symlink(filepath.Join(dir, name), filepath.Join(r.mirror, dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// makePrivate creates dir, or checks one that exists: its name is predictable
// and /tmp is open to all, so someone else may have made it first.
func makePrivate(dir string, uid int) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	switch {
	case !info.IsDir():
		return fmt.Errorf("%s is a link or a file, not a directory", dir)
	case !ok || int(stat.Uid) != uid:
		return fmt.Errorf("%s belongs to another user", dir)
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%s is open to other users (mode %o)", dir, info.Mode().Perm())
	}
	return nil
}
