package discover

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func TestFluxMeetsThroughPMIWithNoRelay(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = unix.Close(pair[0]), unix.Close(pair[1]) }()
	t.Setenv("PMI_FD", strconv.Itoa(pair[0]))
	go func() {
		requests := bufio.NewScanner(descriptor(pair[1]))
		for reply := range strings.Lines("cmd=my_kvsname rc=0 kvsname=f1\ncmd=barrier_out rc=0\ncmd=get_result rc=0 value=id,secret,n1,127.0.0.9\n") {
			requests.Scan()
			_, _ = io.WriteString(descriptor(pair[1]), reply)
		}
	}()
	p, err := Find(t.Context(), Request{
		ID: bootstrap.Identity{Launcher: "flux", Rank: 1, Size: 2, Node: "n2"}, Limit: waiting.NewLimit(t.Context(), time.Minute, func(string) {}),
	})
	if err != nil || p.Job != "id" || len(p.Point.Hosts) != 1 || p.Point.Hosts[0] != "127.0.0.9" || p.Leave != nil {
		t.Errorf("got %+v, %v", p, err)
	}
}
