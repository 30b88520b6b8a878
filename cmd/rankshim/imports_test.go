package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Each rule holds for all of our packages that a package reaches, however indirectly.
func TestImportsRunOneWay(t *testing.T) {
	const module = "github.com/rankshim/rankshim/"
	const io = `^(net|os|syscall|golang.org)\b`
	for packages, forbidden := range map[string]string{
		"internal/sys/...":           `^` + module + `(bootstrap|rendezvous|internal/(start|supervise|hang|compat|testing))`,
		"internal/start/...":         `/internal/(supervise|hang|compat|testing)`,
		"bootstrap":                  `/internal/(start|supervise|hang|compat|testing|sys/proc)`,
		"rendezvous":                 `/internal/(start|supervise|hang|compat|testing|sys/proc)`,
		"internal/supervise/control": io,
		"internal/supervise/policy":  io,
		"internal/hang/stall":        io,
		"cmd/rankshim":               `/internal/testing`,
	} {
		const format = `{{if not .Standard}}{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}{{end}}`
		out, err := exec.Command("go", "list", "-deps", "-f", format, module+packages).Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("%s: %v", packages, err)
		}
		for line := range strings.Lines(string(out)) {
			if from, to, _ := strings.Cut(strings.TrimSpace(line), " "); regexp.MustCompile(forbidden).MatchString(to) {
				t.Errorf("%s reaches %s, which imports %s", packages, from, to)
			}
		}
	}
}
