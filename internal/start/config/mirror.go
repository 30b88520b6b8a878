// The copy goes elsewhere if the original's folder cannot be written, if no argument names the
// file, or with --resolved-dir. It then has the original's name, in a folder that looks like the
// original's: its whole path is made again, with a link to each neighbour on the way. So a
// relative include, even ../base.yaml, leads where it did.
//
//	/tmp/rankshim-config-1000/HASH/home/me/conf/run.yaml    the copy
//	/tmp/rankshim-config-1000/HASH/home/me/conf/base.yaml   a link

package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// In a folder above the config's that has more entries, such as /home, only those that the config mentions are linked.
const crowded = 256

type mirror struct {
	root     string // the folder HASH
	original string // absolute, with no link among its folders
	inTemp   bool
}

func ownPrefix() string { return "rankshim-config-" + strconv.Itoa(os.Geteuid()) }

func longHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

const dirCure = "give --resolved-dir a directory that you can write to"

// flatPlace is directly in --resolved-dir, and has no neighbours.
func flatPlace(dir, file string, content []byte) place {
	path, _ := filepath.Abs(filepath.Join(dir, ownPrefix()+"-"+longHash(string(content))+filepath.Ext(file)))
	return place{path: path, ours: true, cure: dirCure}
}

// mirrorPlace is below dir, or else below TMPDIR.
func mirrorPlace(dir, file string, content []byte) place {
	m := &mirror{original: absolute(file), inTemp: dir == ""}
	hash := longHash(m.original + "\x00" + string(content))
	root, cure := filepath.Join(dir, ownPrefix()+"-"+hash), dirCure
	if m.inTemp {
		root, cure = filepath.Join(os.TempDir(), ownPrefix(), hash), "set TMPDIR to a directory of your own"
	}
	m.root, _ = filepath.Abs(root)
	return place{path: m.root + m.original, ours: true, mirror: m, cure: cure}
}

func (p place) makeFolder() (err error) {
	switch {
	case !p.ours:
		return nil
	case p.mirror == nil:
		return os.MkdirAll(filepath.Dir(p.path), 0o777)
	case p.mirror.inTemp:
		err = makePrivate(filepath.Dir(p.mirror.root), os.Geteuid())
	default:
		err = os.MkdirAll(filepath.Dir(p.mirror.root), 0o777)
	}
	if err != nil {
		return err
	}
	return os.MkdirAll(filepath.Dir(p.path), 0o700)
}

// link adds the neighbours that are missing. The folders on the way to the copy must exist.
func (m *mirror) link(content []byte) error {
	mentioned := wordsOf(string(content))
	for path := m.original; path != "/"; path = filepath.Dir(path) {
		dir := filepath.Dir(path)
		entries, _ := os.ReadDir(dir) // a parent need not be readable
		for _, entry := range entries {
			neighbour := filepath.Join(dir, entry.Name())
			if neighbour == path || path != m.original && len(entries) > crowded && !isMentioned(entry.Name(), mentioned) {
				continue
			}
			if err := os.Symlink(neighbour, m.root+neighbour); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// isMentioned goes by a name's stem, since Hydra leaves .yaml out.
func isMentioned(name string, mentioned map[string]bool) bool {
	parts := wordsOf(strings.TrimSuffix(name, filepath.Ext(name)))
	for part := range parts {
		if _, found := mentioned[part]; !found {
			return false
		}
	}
	return len(parts) > 0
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
