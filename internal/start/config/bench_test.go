package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// BenchmarkGrowth reports how many times longer ten times the input takes. Linear cost gives about 10.
func BenchmarkGrowth(b *testing.B) {
	repeated := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	file := func(name, content string) string {
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			b.Fatal(err)
		}
		return name
	}
	for name, request := range map[string]func(n int) Request{
		"a TOML file's keys": func(n int) Request {
			return Request{Args: []string{file("a.toml", repeated(n, "k%d = 1\n"))}, Edits: keys("k0=2")}
		},
		"an argument's equals signs": func(n int) Request {
			return Request{Args: []string{file("a.yaml", "k0: 1"), repeated(n, "a=%d,")}, Edits: keys("k0=2")}
		},
		"locks and overrides": func(n int) Request {
			return Request{
				Args:  []string{file("a.yaml", repeated(n, "a%d: 1\n")+repeated(n, "b%d: 1\n"))},
				Locks: strings.Fields(repeated(n, "a%d ")), Sweep: repeated(n, "--b%d=2 "),
			}
		},
		"a folder's entries": func(n int) Request {
			for i := range n {
				file(fmt.Sprint("entry", i), "")
			}
			return Request{File: file("a.yaml", repeated(n, "k%d: 1\n")), Edits: keys("k0=2")}
		},
	} {
		b.Run(name, func(b *testing.B) {
			took := func(n int) time.Duration {
				b.Chdir(b.TempDir())
				b.Setenv("TMPDIR", b.TempDir())
				req, began := request(n), time.Now()
				result, err := Resolve(req)
				if err == nil {
					_, err = result.Deliver(Delivery{Part: Write})
				}
				if err != nil {
					b.Fatal(err)
				}
				return time.Since(began)
			}
			small := took(2000)
			b.ReportMetric(float64(took(20_000))/float64(small), "x-for-10x")
		})
	}
}
