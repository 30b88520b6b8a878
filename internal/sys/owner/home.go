package owner

// A secret in a home that the nodes share, for a container that sees no daemon.

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/internal/sys/atomicfile"
)

// HomeFile is the secret's name in the home.
const HomeFile = ".rankshim-secret"

// These network file systems obey a file's mode, which AFS and SMB do not.
var sharedFileSystems = []uint32{
	unix.NFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
	0x0BD00BD0, // Lustre
	0x47504653, // GPFS
	0x19830326, // BeeGFS
	0xAAD7AAEA, // PanFS
	0x18031977, // WEKA
}

// HomeSecret returns the secret, and makes it on first use. It returns "" for a
// home that other nodes may not share, or that can be given no file.
func HomeSecret() (string, error) {
	var info unix.Statfs_t
	home := os.Getenv("HOME")
	if unix.Statfs(home, &info) != nil || !slices.Contains(sharedFileSystems, uint32(info.Type)) {
		return "", nil
	}
	return secretIn(home)
}

func secretIn(dir string) (string, error) {
	path := filepath.Join(dir, HomeFile)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_ = atomicfile.Create(path, []byte(rand.Text())) // of several writers, the first wins
		info, err = os.Lstat(path)
	}
	if err != nil {
		return "", nil
	}
	if !info.Mode().IsRegular() || info.Mode()&0o077 != 0 || info.Size() < 16 || info.Size() > 1024 {
		return "", fmt.Errorf("%s is damaged, or open to other users; remove it, and the next job makes a new one", path)
	}
	secret, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%w; remove it, or set RANKSHIM_SECRET", err)
	}
	return string(secret), nil
}
