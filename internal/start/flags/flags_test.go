package flags

import (
	"reflect"
	"slices"
	"testing"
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
