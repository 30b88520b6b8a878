package discover

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A script is a server that gives its replies whatever it is asked.
type script struct {
	io.Reader
	bytes.Buffer
}

func (s *script) Read(p []byte) (int, error) { return s.Reader.Read(p) }

const intelReplies = "cmd=my_kvsname kvsname=K rc=0\ncmd=put_result rc=0 msg=success\ncmd=barrier_out\ncmd=get_result rc=0 msg=success value=a,b\n"

func TestPMI(t *testing.T) {
	server := &script{Reader: strings.NewReader(intelReplies)}
	const want = "cmd=get_my_kvsname\ncmd=put kvsname=K key=rankshim value=a,b\ncmd=barrier_in\ncmd=get kvsname=K key=rankshim\n"
	if value, err := newPMI(server).share("a,b"); value != "a,b" || err != nil || server.String() != want {
		t.Errorf("got %q, %v after sending %q", value, err, server.String())
	}
	for replies, want := range map[string]string{
		"cmd=my_kvsname kvsname=K\ncmd=put_result rc=-1\n": `rc="-1"`,
		"cmd=abort\n":                     `cmd="abort"`,
		strings.Repeat("x", pmiMaxLine+1): "lost the PMI connection",
	} {
		if _, err := newPMI(&script{Reader: strings.NewReader(replies)}).share("v"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %s, got %v", want, err)
		}
	}
}

func FuzzPMI(f *testing.F) {
	f.Add(intelReplies)
	f.Fuzz(func(t *testing.T, replies string) {
		value, err := newPMI(&script{Reader: strings.NewReader(replies)}).share("v")
		if err == nil && value != "" && !strings.Contains(replies, "value="+value) {
			t.Errorf("invented %q", value)
		}
		if c, err := parseContactInfo(value); err == nil && (c.id == "" || c.secret == "") {
			t.Errorf("accepted the contact info %q", value)
		}
	})
}

func pmixFrame(tag uint32, body buffer) []byte {
	return append(buffer{}.u32(0).u32(tag).u32(uint32(len(body))).u32(0), body...)
}

func pmixFound(value string) []byte {
	return pmixFrame(101, buffer{}.u32(1).u32(0).one().u32(1).sized("job").u32(0).sized("key").u16(pmixString).sized(value))
}

func TestPMIxLookup(t *testing.T) {
	for name, tc := range map[string]struct {
		reply []byte
		want  string
	}{
		"found":          {pmixFound("contact info"), "contact info"},
		"after a notice": {append(pmixFrame(0, buffer{1, 2}), pmixFound("contact info")...), "contact info"},
		"not found":      {pmixFrame(101, buffer{}.u32(1).u32(1<<32-46)), "status -46"},
		"cut short":      {pmixFound("contact info")[:30], "lost the PMIx server"},
		"too long":       {buffer{}.u32(0).u32(101).u32(1 << 31).u32(0), "malformed"},
	} {
		got, err := (&pmix{conn: &script{Reader: bytes.NewReader(tc.reply)}}).lookup("key")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: want %q, got %q", name, tc.want, got)
		}
	}
}

func FuzzPMIx(f *testing.F) {
	f.Add(append(make([]byte, 8), pmixFound("contact info")...))
	f.Fuzz(func(t *testing.T, replies []byte) {
		c := &pmix{conn: &script{Reader: bytes.NewReader(replies)}}
		if c.hello("job", 0, "5.0") != nil {
			return
		}
		if value, err := c.lookup("key"); err == nil && !bytes.Contains(replies, []byte(value)) {
			t.Errorf("invented %q", value)
		}
	})
}

func TestSlurmsOwnAddresses(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"slurm.conf": "#NodeName=a1 NodeAddr=old\r\nInclude nodes.conf\r\nnodename=b NodeHostname=host-b\r\nNodeName=c\r\ninclude slurm.conf\n",
		"nodes.conf": "NodeName=a[1-3] CPUs=8 \\\n NodeAddr=10.0.0.[7-9] # fast\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for node, want := range map[string]string{"a1": "10.0.0.7", "a3": "10.0.0.9", "b": "host-b", "c": "", "d": ""} {
		t.Setenv("SLURM_CONF", filepath.Join(dir, "slurm.conf"))
		if got := confAddr(node); got != want {
			t.Errorf("%s: want %q, got %q", node, want, got)
		}
	}
	for node, want := range map[string]string{"n1": "10.0.0.1", "n10": "fd00::a", "n2": ""} {
		if got := aliasAddr("n10:[fd00::a]:h10,n1:10.0.0.1:h1", node); got != want {
			t.Errorf("%s: want %q, got %q", node, want, got)
		}
	}
}
