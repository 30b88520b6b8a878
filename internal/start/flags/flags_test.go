package flags

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/start/config"
)

func TestEveryFlagHasItsTwin(t *testing.T) {
	for _, f := range All() {
		t.Run(f.Name, func(t *testing.T) {
			unread, name := FromEnv(), Flag{Name: f.Name}.Twin()
			t.Setenv(name, "?")
			if has := !reflect.DeepEqual(FromEnv(), unread); has == slices.Contains([]string{"help", "version", "env", "set", "lock", "role-command"}, f.Name) {
				t.Errorf("%s reaches --%s: %t", name, f.Name, has)
			}
		})
	}
}

func TestAFlagReplacesItsTwin(t *testing.T) {
	t.Setenv("RANKSHIM_FRAMEWORK", "jax,dmlc")
	t.Setenv("RANKSHIM_SPARE_NODES", "2")
	s := FromEnv()
	if !slices.Equal(s.Frameworks, List{"jax", "dmlc"}) {
		t.Errorf("got %q", s.Frameworks)
	}
	err := s.Parse([]string{"--framework=paddle", "--timeout=x", "--framework", "tensorflow", "--timeout=5", "true"})
	if err != nil || !slices.Equal(s.Frameworks, List{"paddle", "tensorflow"}) || s.Timeout.Seconds() != 5 || s.MaxRestarts != 2 || s.NodeRank != -1 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestOverridesKeepTheirOrder(t *testing.T) {
	s := FromEnv()
	err := s.Parse([]string{"--A=1", "--env", "A=2", "--srun_args", "-N2 --x", "--a.b=3", "--set=a.b=4", "train", "--quiet", "-x", "--"})
	want := []config.Edit{{Kind: config.Key, Text: "A=1"}, {Kind: config.Env, Text: "A=2"}, {Kind: config.Key, Text: "a.b=3"}, {Kind: config.Set, Text: "a.b=4"}}
	if err != nil || !slices.Equal(s.Edits, want) || !slices.Equal(s.SrunArgs, Words{"-N2", "--x"}) {
		t.Errorf("got %v and %q, %v", s.Edits, s.SrunArgs, err)
	}
	if s.Quiet || !slices.Equal(s.Command, []string{"train", "--quiet", "-x", "--"}) {
		t.Errorf("the trainer's arguments became %q", s.Command)
	}
}

// pflag would take each of these for something else, skip it, or stop at it.
func TestAMistakeIsNamedAndTheRestIsRead(t *testing.T) {
	for word, want := range map[string]string{
		"-health-check=x": "unknown flag -health-check=x",
		"-test.batch=3":   "unknown flag -test.batch=3",
		"---quiet":        "unknown flag ---quiet",
		"--=1":            "unknown flag --=1",
		"-":               "unknown flag -",
		"--log-dir --A=1": "--log-dir needs a value, as in --log-dir=DIR",
	} {
		s := FromEnv()
		err := s.Parse(append(strings.Fields(word), "--master-addr=a", "true"))
		if err == nil || err.Error() != want || s.Help || s.MasterAddr != "a" {
			t.Errorf("%s: got %v, with the master %q", word, err, s.MasterAddr)
		}
	}
	if err := FromEnv().Parse([]string{"--timeout"}); err == nil || !strings.Contains(err.Error(), "as in --timeout=TIME") {
		t.Errorf("a last flag with no value: got %v", err)
	}
}
