// The copy of exp/run.yaml is exp/run.rankshim-HASH.yaml, so whatever the trainer reads or saves
// beside its config is where it would be without an override. HASH is of the user and the content:
// equal launches share one copy, and racing writers write the same bytes. No copy is ever
// removed. Where the copy cannot be beside the original, see mirror.go.

package config

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
)

const (
	copyMark   = ".rankshim-"
	hashDigits = 12
	maxNames   = 1000 // that are tried for one copy
)

// A Part is what a task does about the copy.
type Part int

const (
	Name  Part = iota // only say where it would be
	Try               // see that it can be written, and leave nothing
	Write             // for one task on each node
	Await             // for the others, which write it only if that task does not
)

// A Delivery is how a task is to deliver the config.
type Delivery struct {
	Part Part
	// ByFolder is for a command that takes the folder of RANKSHIM_RESOLVED_CONFIG and the original's
	// name, as Hydra's --config-path does. Beside the original, that would lead to the original.
	ByFolder bool
}

// A place is a file that is to hold the content.
type place struct {
	path   string
	ours   bool    // it is in a folder of rankshim's, which is made if need be
	mirror *mirror // if it is in one
	cure   string  // if it cannot be written
}

// Deliver returns the result with its Path and Replaced. Any number of processes may deliver at once.
func (r *Result) Deliver(how Delivery) (*Result, error) {
	if r.File == "" {
		return r, nil
	}
	delivered := *r
	places, err := delivered.locate(how.ByFolder)
	if err != nil || how.Part == Name {
		return &delivered, err
	}
	for _, p := range places {
		if how.Part == Await {
			await(p.path)
		}
		if err := p.write(r.Content, how.Part == Try); err != nil {
			return nil, fmt.Errorf("cannot write the changed config: %w; %s", err, p.cure)
		}
	}
	return &delivered, nil
}

// locate sets Path and Replaced, and returns the files that they name.
func (r *Result) locate(byFolder bool) (places []place, err error) {
	r.Replaced = map[string]string{}
	copies := map[string]string{}
	for _, u := range r.uses {
		if !r.Changed {
			break
		}
		if copies[u.path] == "" {
			p, err := r.placeFor(u.path)
			if err != nil {
				return nil, err
			}
			places, copies[u.path] = append(places, p), p.path
		}
		r.Replaced[u.arg] = strings.TrimSuffix(u.arg, u.path) + copies[u.path]
	}
	if dir := r.request.Dir; dir != "" {
		places = append(places, flatPlace(dir, r.File, r.Content))
	}
	switch {
	case byFolder || r.uses == nil && r.request.Dir == "":
		places = append(places, mirrorPlace(r.request.Dir, r.File, r.Content))
		fallthrough
	case r.request.Dir != "":
		r.Path = places[len(places)-1].path
	case r.Changed:
		r.Path = absolute(places[0].path) // the trainer may change its directory
	default:
		r.Path = absolute(r.uses[0].path)
	}
	return places, nil
}

// placeFor is that of the copy of a file that an argument names.
func (r *Result) placeFor(original string) (place, error) {
	folder, _ := filepath.Split(original)
	real := physical(folder)
	// In /dev and /proc, as for /dev/stdin, root would have the permission.
	if r.request.Dir != "" || real == "/dev" || strings.HasPrefix(real, "/proc/") || unix.Access(real, unix.W_OK) != nil {
		return mirrorPlace(r.request.Dir, original, r.Content), nil
	}
	extension := filepath.Ext(original)
	// If a copy has been changed since it was written, it is somebody's work. The next name is taken.
	for n := range maxNames {
		path := strings.TrimSuffix(original, extension) + copyMark + shortHash(fmt.Sprint(os.Geteuid(), n, "\x00", string(r.Content))) +
			extension
		if _, err := os.Lstat(path); err != nil || holds(path, r.Content) && !isPlanted(path, real) {
			return place{path: path, cure: "make room in that folder, or name another with --resolved-dir"}, nil
		}
	}
	return place{}, fmt.Errorf("%d copies of %s have been changed since they were written; remove those that you do not need",
		maxNames, original)
}

// IsCopy is true of the path of a config's copy.
func IsCopy(path string) bool {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	hash := max(len(stem)-hashDigits, 0)
	return hasConfigExtension(path) && strings.HasSuffix(stem[:hash], copyMark)
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:hashDigits/2])
}

// holds opens only a plain file: a FIFO would block.
func holds(path string, content []byte) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	stored, err := os.ReadFile(path)
	return err == nil && bytes.Equal(stored, content)
}

// isPlanted finds another user's file in a folder such as /tmp. That user could change it later. In a folder
// without the sticky bit, whoever can add a file can replace the original too, and NFS may map the owner.
func isPlanted(path, folder string) bool {
	var file, dir syscall.Stat_t
	if syscall.Lstat(path, &file) != nil || syscall.Stat(folder, &dir) != nil {
		return true
	}
	return dir.Mode&syscall.S_ISVTX != 0 && int(file.Uid) != os.Geteuid()
}

// await gives the node's first task a moment. That task may have another config, or its own /tmp.
func await(path string) {
	for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
		if _, err := os.Lstat(path); err == nil {
			return
		}
	}
}

func (p place) write(content []byte, onlyTry bool) error {
	if err := p.makeFolder(); err != nil {
		return err
	}
	present := holds(p.path, content)
	if onlyTry && !present {
		return atomicfile.Try(p.path, content)
	} else if onlyTry {
		return nil
	}
	if p.mirror != nil { // first, so that a task which finds the file finds its neighbours too
		if err := p.mirror.link(content); err != nil {
			return err
		}
	}
	if present {
		return nil
	}
	err := atomicfile.Create(p.path, content)
	switch {
	case !errors.Is(err, fs.ErrExist):
		return err
	case holds(p.path, content): // another writer was first
		return nil
	case p.ours: // it is damaged
		return atomicfile.Replace(p.path, content)
	}
	return fmt.Errorf("%s has other content", p.path)
}

// absolute follows links and .. in a file's folder as the kernel does, which filepath.Abs does not.
func absolute(path string) string {
	folder, name := filepath.Split(path)
	return filepath.Join(physical(folder), name)
}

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
