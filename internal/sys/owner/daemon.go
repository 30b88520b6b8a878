package owner

// The daemon with which Slurm authenticates. Every node has it, with one key and the
// same uids. It signs a text together with the caller's uid, and verifies such tokens.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/slurm"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

const (
	maxReply = 64 << 10
	// slowCall is how long a call is under way before Stalled tells of it.
	slowCall = 500 * time.Millisecond
)

// slots bounds the calls in flight. The daemons have few threads, and Slurm needs them too.
var slots = make(chan struct{}, 8)

// Cure ends a message about a daemon that does not work.
const Cure = "; tell the administrator, or do without it by setting RANKSHIM_SECRET"

// ErrStranger means that a token is sound, but not ours.
var ErrStranger = errors.New("the token is another user's, or another connection's")

// A protocol is how one kind of daemon is spoken to. Each call has a connection of its own.
type protocol interface {
	// sign makes a token that only reader can verify.
	sign(daemon io.ReadWriter, text string, reader uint32) (token string, err error)
	verify(daemon io.ReadWriter, token string) (uid uint32, text string, err error)
}

// Daemon is MUNGE's or that of auth/slurm.
type Daemon struct {
	Name string // "munge" or "slurm", as in Slurm's AuthType

	protocol protocol
	socket   string
	uid      atomic.Pointer[uint32] // ours, as the daemon sees it

	mu       sync.Mutex
	calls    int       // under way
	progress time.Time // when one last ended, or the first began
}

// FindDaemon returns nil if this process sees no daemon, as in most containers.
func FindDaemon() *Daemon {
	settings := slurm.Settings("AuthType", "AuthInfo", "ClusterName")
	authType, authInfo, cluster := settings[0], settings[1], settings[2]
	// Go by the file where there is one, since a leftover munged may have another key.
	if cluster == "" || authType == "auth/slurm" {
		cluster = cmp.Or(cluster, os.Getenv("SLURM_CLUSTER_NAME"))
		d := firstDaemon("slurm", sack{}, os.Getenv("SLURM_SACK_SOCKET"), "/run/slurm-"+cluster+"/sack.socket", "/run/slurm/sack.socket")
		if d != nil || authType == "auth/slurm" {
			return d
		}
	}
	if cmp.Or(authType, "auth/munge") != "auth/munge" {
		return nil
	}
	return firstDaemon("munge", munge{}, mungeSocket(authInfo))
}

// mungeSocket reads AuthInfo, which is a list of options or just a path.
func mungeSocket(authInfo string) string {
	for option := range strings.SplitSeq(authInfo, ",") {
		if path := strings.TrimPrefix(option, "socket="); strings.HasPrefix(path, "/") {
			return path
		}
	}
	return "/run/munge/munge.socket.2"
}

func firstDaemon(name string, p protocol, sockets ...string) *Daemon {
	for _, socket := range sockets {
		if info, err := os.Stat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
			return &Daemon{Name: name, protocol: p, socket: socket}
		}
	}
	return nil
}

func (d *Daemon) String() string { return "the auth/" + d.Name + " daemon at " + d.socket }

// Sign returns a token which says that this user wrote text. Nobody else can verify
// it, so a stranger who gets one cannot show it to Slurm as a credential.
func (d *Daemon) Sign(ctx context.Context, text string) (string, error) {
	own, err := d.ownUID(ctx)
	if err != nil {
		return "", err
	}
	return d.seal(ctx, text, own)
}

// Verify returns nil only for a token in which this user signed text.
func (d *Daemon) Verify(ctx context.Context, token, text string) error {
	own, err := d.ownUID(ctx)
	if err != nil {
		return err
	}
	uid, signed, err := d.open(ctx, token)
	if err == nil && (uid != own || signed != text) {
		return ErrStranger
	}
	return err
}

// ownUID reads a token of our own if geteuid may mislead, as it does in a container.
func (d *Daemon) ownUID(ctx context.Context) (uint32, error) {
	if uid := os.Geteuid(); strconv.Itoa(uid) == os.Getenv("SLURM_JOB_UID") {
		return uint32(uid), nil
	}
	if uid := d.uid.Load(); uid != nil {
		return *uid, nil
	}
	token, err := d.seal(ctx, "rankshim", anybody)
	if err != nil {
		return 0, err
	}
	uid, _, err := d.open(ctx, token)
	if err == nil {
		d.uid.Store(&uid)
	}
	return uid, err
}

func (d *Daemon) seal(ctx context.Context, text string, reader uint32) (token string, err error) {
	err = d.call(ctx, func(c net.Conn) error {
		token, err = d.protocol.sign(c, text, reader)
		return err
	})
	return token, err
}

func (d *Daemon) open(ctx context.Context, token string) (uid uint32, text string, err error) {
	if token == "" || strings.ContainsRune(token, 0) { // a daemon would check only what comes before a NUL
		return 0, "", ErrStranger
	}
	err = d.call(ctx, func(c net.Conn) error {
		uid, text, err = d.protocol.verify(c, token)
		return err
	})
	return uid, text, err
}

// Stalled reports whether calls are waiting, and none has been answered for a while.
func (d *Daemon) Stalled() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls > 0 && time.Since(d.progress) > slowCall
}

// call has ctx's deadline.
func (d *Daemon) call(ctx context.Context, exchange func(net.Conn) error) error {
	d.count(1)
	defer d.count(-1)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	c, err := net.Dial("unix", d.socket)
	for errors.Is(err, syscall.EAGAIN) && waiting.Sleep(ctx, 5*time.Millisecond) { // its backlog is full
		c, err = net.Dial("unix", d.socket)
	}
	if err != nil {
		return fmt.Errorf("%s does not answer (%s)%s", d, network.Why(err), Cure)
	}
	defer func() { _ = c.Close() }()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	if err := exchange(c); err != nil {
		return fmt.Errorf("%s fails (%w)%s", d, err, Cure)
	}
	return nil
}

func (d *Daemon) count(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.calls == 0 || change < 0 {
		d.progress = time.Now()
	}
	d.calls += change
}
