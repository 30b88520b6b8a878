package plan

import (
	"slices"
	"strings"
	"testing"
)

func TestMatchHosts(t *testing.T) {
	for name, c := range map[string]struct {
		hosts, nodes string
		want         []int
	}{
		"by name":          {"b a", "a b", []int{1, 0}},
		"in order":         {"x y", "a b", []int{0, 1}},
		"some by name":     {"n1 n2 x", "n2 n3 n1", []int{1, 2, 0}},
		"short names":      {"b.example A", "a.example b", []int{1, 0}},
		"addresses differ": {"10.0.0.1 10.0.0.2", "10.0.0.9 10.0.0.1", []int{1, 0}},
		"one node twice":   {"b a", "a a", []int{1, 0}},
	} {
		var hosts []Host
		for host := range strings.FieldsSeq(c.hosts) {
			hosts = append(hosts, Host{Name: host})
		}
		if got := MatchHosts(hosts, strings.Fields(c.nodes)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
