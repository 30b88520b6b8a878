package start

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/transport"
)

// Two builds with one version must understand each other. So each version has a
// file that lists every field which travels between tasks, and that file never changes.
func TestMessagesChangeOnlyWithTheVersion(t *testing.T) {
	wire, err := os.ReadFile("../sys/transport/wire.go")
	if err != nil {
		t.Fatal(err)
	}
	lines := regexp.MustCompile(`Kind = "\w+"`).FindAllString(string(wire), -1)
	seen := map[reflect.Type]bool{}
	for _, message := range []any{transport.Message{}, plan.TaskResources{}, spec.Outline{}, reply{}, plan.CheckReport{}, control.Message{}} {
		lines = append(lines, describe(reflect.TypeOf(message), seen)...)
	}
	got, file := strings.Join(lines, "\n")+"\n", fmt.Sprintf("testdata/messages-%d.txt", transport.Version)

	want, err := os.ReadFile(file)
	if err != nil {
		draft := filepath.Join(os.TempDir(), filepath.Base(file))
		t.Fatalf("a new version: move %s to %s, and remove the last version's file (%v)", draft, file, os.WriteFile(draft, []byte(got), 0o600))
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("the messages have changed, so raise transport.Version (-was +is):\n%s", diff)
	}
}

// describe lists the fields of every struct that can be reached from t.
func describe(t reflect.Type, seen map[reflect.Type]bool) (lines []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || seen[t] || t.PkgPath() == "time" {
		return nil
	}
	seen[t] = true
	var below []string
	for field := range t.Fields() {
		if tag := field.Tag.Get("json"); tag != "-" && (field.IsExported() || field.Anonymous) {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s.%s %s (%s) %s", t, field.Name, field.Type, field.Type.Kind(), tag)))
			below = append(below, describe(field.Type, seen)...)
		}
	}
	return append(lines, below...)
}
