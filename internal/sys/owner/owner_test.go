package owner

// Package test has the real daemons.

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestKernel(t *testing.T) {
	ask := Kernel()
	if ask == nil {
		t.Skip("this kernel, or this user, cannot be told apart")
	}
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			l, err := net.Listen("tcp", ":0") // both families, as the rendezvous does
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = l.Close() }()
			_, port, _ := net.SplitHostPort(l.Addr().String())
			connect := func(uid int) (member, server net.Conn) {
				runtime.LockOSThread() // a socket's owner is its thread's file system uid
				defer runtime.UnlockOSThread()
				_ = unix.Setfsuid(uid)
				member, err := net.Dial("tcp", net.JoinHostPort(host, port))
				_ = unix.Setfsuid(os.Geteuid())
				if err != nil {
					t.Skip("no such loopback address: ", err)
				}
				if got := ask(member); got != Unknown {
					t.Errorf("a connection that nobody has accepted is %v", got)
				}
				if server, err = l.Accept(); err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _, _ = member.Close(), server.Close() })
				return member, server
			}
			member, server := connect(os.Geteuid())
			if a, b := ask(member), ask(server); a != SameUser || b != SameUser {
				t.Errorf("our own ends are %v and %v", a, b)
			}
			if _ = member.Close(); ask(server) != Unknown {
				t.Error("a peer that has gone is still known")
			}
			if os.Geteuid() == 0 {
				if _, server = connect(54321); ask(server) != OtherUser {
					t.Errorf("another user's end is %v", ask(server))
				}
			}
		})
	}
}

func TestFindDaemon(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	dir := "/proc/self/cwd/"
	for _, name := range []string{"munge", "sack"} {
		l, err := net.Listen("unix", name)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = l.Close() }()
	}
	t.Setenv("SLURM_CONF", "slurm.conf")
	t.Setenv("SLURM_SACK_SOCKET", dir+"sack")
	for conf, want := range map[string]string{
		"ClusterName=c\nAuthInfo=socket=DIR/munge":                                     "munge",
		"ClusterName=c\r\nauthtype=auth/munge # so\r\nAuthInfo=ttl=9,socket=DIR/munge": "munge",
		"ClusterName=c\nAuthInfo=\"DIR/munge\"":                                        "munge",
		"ClusterName=c\nAuthType=auth/slurm\nAuthInfo=socket=DIR/munge":                "slurm",
		"ClusterName=c\nAuthType=auth/none\nAuthInfo=socket=DIR/munge":                 "",
		"ClusterName=c\nAuthInfo=socket=DIR/slurm.conf":                                "",
		"": "slurm",
	} {
		if err := os.WriteFile("slurm.conf", []byte(strings.ReplaceAll(conf, "DIR/", dir)), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := cmp.Or(FindDaemon(), &Daemon{}).Name; got != want {
			t.Errorf("%q: want %q, got %q", conf, want, got)
		}
	}
}

func TestHomeSecret(t *testing.T) {
	t.Setenv("HOME", "/proc")
	if secret, err := HomeSecret(); secret != "" || err != nil {
		t.Errorf("a home that is not shared gave %q, %v", secret, err)
	}
	if secret, err := secretIn("/proc"); secret != "" || err != nil {
		t.Errorf("a home that takes no file gave %q, %v", secret, err)
	}

	home, secrets := t.TempDir(), make([]string, 16)
	var tasks sync.WaitGroup
	for i := range secrets {
		tasks.Go(func() { secrets[i], _ = secretIn(home) })
	}
	tasks.Wait()
	for _, secret := range secrets {
		if secret != secrets[0] || len(secret) < 16 {
			t.Fatalf("want one secret for all, got %q", secrets)
		}
	}
	if err := os.Chmod(filepath.Join(home, HomeFile), 0o640); err != nil {
		t.Fatal(err)
	}
	if secret, err := secretIn(home); secret != "" || err == nil || !strings.Contains(err.Error(), "open to other users") {
		t.Errorf("a file that others can read gave %q, %v", secret, err)
	}
}

// replying is a daemon that has its answer ready.
func replying(reply []byte) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(reply), io.Discard}
}

func mungeReply(kind byte, body []byte) []byte {
	return appendString(append(appendNumbers(nil, mungeMagic), mungeVersion, kind+1, 0), string(body))
}

func decoded(realm, addr string) []byte {
	body := append([]byte{0, 0, 4, 5, 0, byte(len(realm))}, realm...)
	body = append(append(appendNumbers(body, 300), byte(len(addr))), addr...)
	return mungeReply(mungeDecode, appendString(appendNumbers(body, 1, 2, 1234, 99, 1234, anybody), "text"))
}

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func TestReplies(t *testing.T) {
	for _, reply := range [][]byte{decoded("", "abcd"), decoded("a realm", "sixteen bytes...")} {
		if uid, text, err := (munge{}).verify(replying(reply), "t"); uid != 1234 || text != "text" || err != nil {
			t.Errorf("%q gave %d, %q, %v", reply, uid, text, err)
		}
		for length := range reply {
			if _, _, err := (munge{}).verify(replying(reply[:length]), "t"); err == nil {
				t.Errorf("the first %d bytes of %q were enough", length, reply)
			}
		}
	}
	if _, _, err := (munge{}).verify(replying(mungeReply(mungeDecode, []byte{mungeUnauthorized, 0})), "t"); !errors.Is(err, ErrStranger) {
		t.Errorf("a token for another user gave %v", err)
	}

	yes, token := []byte{0, 0, 0, 0}, jwt(`{"uid":1234,"payload":"dGV4dA=="}`)
	if uid, text, err := (sack{}).verify(replying(yes), token); uid != 1234 || text != "text" || err != nil {
		t.Errorf("got %d, %q, %v", uid, text, err)
	}
	for _, no := range [][]byte{nil, yes[:3], {0, 0, 0, 1}} {
		if _, _, err := (sack{}).verify(replying(no), token); err == nil {
			t.Errorf("%q was taken for a yes", no)
		}
	}
	if _, _, err := (sack{}).verify(replying(yes), jwt(`{"payload":"dGV4dA=="}`)); err == nil {
		t.Error("a token with no uid was taken for root's")
	}
}

func FuzzMunge(f *testing.F) {
	f.Add(decoded("", "abcd"))
	f.Add(mungeReply(mungeEncode, appendString([]byte{0, 0}, "MUNGE:x:\x00")))
	f.Add(mungeReply(mungeDecode, []byte("\x0f\x08Expired\x00")))
	f.Fuzz(func(t *testing.T, reply []byte) {
		const errorCode = 11 // the first byte of the body
		token, signErr := munge{}.sign(replying(reply), "text", 1)
		_, text, verifyErr := munge{}.verify(replying(reply), "token")
		if signErr == nil && verifyErr == nil || (signErr == nil || verifyErr == nil) && reply[errorCode] != 0 || len(token+text) > len(reply) {
			t.Errorf("got %q, %v and %q, %v", token, signErr, text, verifyErr)
		}
	})
}

func FuzzSack(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0}, jwt(`{"uid":1,"payload":"dGV4dA=="}`))
	f.Add(appendString(nil, "a.b.c\x00"), "..")
	f.Fuzz(func(t *testing.T, reply []byte, token string) {
		if signed, err := (sack{}).sign(replying(reply), "text", 1); err == nil && (signed == "" || len(signed) > len(reply)) {
			t.Errorf("got the token %q", signed)
		}
		if _, _, err := (sack{}).verify(replying(reply), token); err == nil && !bytes.HasPrefix(reply, []byte{0, 0, 0, 0}) {
			t.Error("that was taken for a yes")
		}
	})
}
