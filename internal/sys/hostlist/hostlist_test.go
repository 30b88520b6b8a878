package hostlist

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// slurmAnswers maps each list to what `scontrol show hostnames` printed for
// it, or to "error".
func slurmAnswers(t testing.TB) map[string]string {
	data, err := os.ReadFile("testdata/hostlists.tsv")
	if err != nil {
		t.Fatal(err)
	}
	answers := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		answers[fields[0]] = fields[2]
		if fields[3] != "" {
			answers[fields[0]] = "error"
		}
	}
	return answers
}

func TestExpandAgreesWithSlurm(t *testing.T) {
	answers := slurmAnswers(t)
	for list, ours := range map[string]string{
		"n[1-2]-ib":          "n1-ib n2-ib",
		"r[1-2]n[1-2]-ib":    "r1n1-ib r1n2-ib r2n1-ib r2n2-ib",
		"n[1-2].example.org": "n1.example.org n2.example.org",
		"n[1-3":              "error",
		"n1-3]":              "error",
		"n[1-]":              "error",
		"n[1, 2]":            "error",
		"n[18446744073709551615-18446744073709551616]": "error",
	} {
		if slurms, ok := answers[list]; !ok || slurms == ours {
			t.Errorf("%q is no difference from Slurm", list)
		}
		answers[list] = ours
	}
	for list, want := range answers {
		t.Run(list, func(t *testing.T) {
			names, err := Expand(list)
			got := strings.Join(names, " ")
			if err != nil {
				got = "error"
			}
			if got != want {
				t.Errorf("got %q (%v), want %q", got, err, want)
			}
		})
	}
}

func TestExpandErrors(t *testing.T) {
	for _, c := range []struct{ name, list, want string }{
		{"unclosed", "n[1-3", "has no ]"},
		{"unopened", "n1-3]", "has no ["},
		{"falling", "n[3-1]", `"3-1" is not a number or a rising range`},
		{"signed", "n[+1]", `"+1" is not a number`},
		{"control character", "a\x00b", "control character"},
		{"one large range", "n[0-262144]", "more than 262144 hosts"},
		{"largest range", "n[0-9223372036854775807]", "more than 262144 hosts"},
		{"large product", "a[1-1000]b[1-1000]", "more than 262144 hosts"},
		{"large sum", "a,n[1-262144]", "more than 262144 hosts"},
		{"long name", strings.Repeat("n", 255) + "[1-2]", "longer than 255"},
		{"long padding", "n[" + strings.Repeat("0", 256) + "-9]", "longer than 255"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := Expand(c.list); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got error %v, want %q", err, c.want)
			}
		})
	}
}

func TestExpandUpToTheLimit(t *testing.T) {
	if names, err := Expand("n[1-262144]"); len(names) != maxItems {
		t.Errorf("got %d names (%v), want %d", len(names), err, maxItems)
	}
}

func TestExpandRegex(t *testing.T) {
	for _, c := range []struct{ name, regex, want string }{
		{"captured", "login,node[1:1-2]@0(3)", "login node1 node2"},
		{"order kept", "login,node[1:3,1-2]@0(4)", "login node3 node1 node2"},
		{"padded with suffix", "n[3:9-10]-ib@0(2)", "n009-ib n010-ib"},
		{"plain names", "a,b@0,1", "a b"},
		{"no daemon numbers", "n[2:7]", "n07"},
		{"no width", "n[1-2]@0(2)", "error"},
		{"huge width", "n[99999999999:1]@0", "error"},
		{"unclosed", "n[1:1-2@0(2)", "error"},
		{"too many", "n[1:1-99999999]@0", "error"},
	} {
		t.Run(c.name, func(t *testing.T) {
			names, err := ExpandRegex(c.regex)
			got := strings.Join(names, " ")
			if err != nil {
				got = "error"
			}
			if got != c.want {
				t.Errorf("got %q (%v), want %q", got, err, c.want)
			}
		})
	}
}

func TestFold(t *testing.T) {
	for _, c := range []struct{ name, names, want string }{
		{"none", "", ""},
		{"one", "node1", "node1"},
		{"families in order", "node7 login node1 node3 node2", "node[1-3,7],login"},
		{"repeats", "a a n1 n1", "a,n1"},
		{"growing width", "n10 n9 n8", "n[8-10]"},
		{"padded", "n099 n100 n098", "n[098-100]"},
		{"mixed padding", "n1 n02 n2", "n[1-2,02]"},
		{"suffix", "n1-ib n2-ib n3", "n[1-2]-ib,n3"},
		{"last number only", "r1n1 r1n2 r2n1", "r1n[1-2],r2n1"},
		{"with and without a number", "gpu gpu0", "gpu,gpu0"},
		{"number too large", "n99999999999999999999", "n99999999999999999999"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := Fold(strings.Fields(c.names)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestRanges(t *testing.T) {
	for _, c := range []struct {
		name    string
		numbers []int
		want    string
	}{
		{"none", nil, ""},
		{"pair", []int{6, 7}, "6-7"},
		{"any order, with repeats", []int{6, 3, 0, 2, 1, 3}, "0-3,6"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := Ranges(c.numbers); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestParseRanges(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       []int
		bad        bool
	}{
		{name: "kernel list", text: "0-2,8\n", want: []int{0, 1, 2, 8}},
		{name: "empty kernel list", text: "\n"},
		{name: "order kept", text: "5,010", want: []int{5, 10}},
		{name: "falling", text: "3-1", bad: true},
		{name: "negative", text: "-1", bad: true},
		{name: "trailing comma", text: "1,", bad: true},
		{name: "too many", text: "0-200000,0-200000", bad: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := ParseRanges(c.text)
			if (err != nil) != c.bad || !cmp.Equal(got, c.want) {
				t.Errorf("got %v, %v; want %v, error %t", got, err, c.want, c.bad)
			}
		})
	}
}
