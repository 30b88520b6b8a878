package script

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/testing/tier"
)

func reader(files map[string]string) Reader { return func(path string) string { return files[path] } }

func TestTheProgramsOfAShellScript(t *testing.T) {
	for text, want := range map[string]string{
		"a 1 && b; c | d &":                      "a b c d",
		"# a\nb # c\n":                           "b",
		"X=1 Y=\"2\" a \\\n\t--b":                "a",
		"if a; then b; else c; fi":               "a b c fi",
		"export RUN=\"a \\\n --b\"\n$RUN":        "a $RUN",
		"echo 'a; b' \"c | d\"":                  "echo",
		"a \\\r\n b\r\nc\r\n":                    "a c",
		"conda run -n a --live-stream b c.py d":  "conda run b c.py",
		"env X=1 python -m a deepspeed":          "env python",
		"apptainer exec --nv i.sif bash -c true": "apptainer exec i.sif bash true",
	} {
		var got []string
		for _, command := range Read([]string{"bash", "job"}, "", reader(map[string]string{"job": text})).Commands {
			for _, at := range Programs(command) {
				got = append(got, command[at])
			}
		}
		if diff := cmp.Diff(strings.Fields(want), got); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestThePythonScriptIsFound(t *testing.T) {
	read := reader(map[string]string{
		"train.py": "\ufeffimport mpi4py\r\n", "pkg/train.py": "import mpi4py", "pkg/__main__.py": "import os; import mpi4py",
		"/bin/trainer": "#!/usr/bin/env python3\nfrom mpi4py import MPI", "/bin/job": "#!/bin/bash\n./job.sh", "job.sh": "./job.sh\npython -u train.py",
	})
	for _, line := range []string{"python -u train.py", "python3.12 -m pkg.train", "uv run python -m pkg", "trainer", "job", "sh job.sh"} {
		command := strings.Fields(line)
		if !Read(command, "/bin/"+command[0], read).Python.AlwaysImports("mpi4py") {
			t.Errorf("%s: the import is not seen", line)
		}
	}
}

// However scripts call each other, few files are read, and nothing crashes.
func TestAnyScriptIsReadWithinBounds(t *testing.T) {
	tier.SeedRapid()
	piece := rapid.SampledFrom([]string{" ", " ", "\n", ";", `"`, "'", "=", "\\", "#", "bash", "-c", "-m", "python", "env", "a.sh", "b.py", "./", "import", "from", `"""`})
	rapid.Check(t, func(t *rapid.T) {
		text, reads := strings.Join(rapid.SliceOfN(piece, 0, 30).Draw(t, "text"), ""), 0
		scripts := Read([]string{"sh", "job"}, "", func(string) string { reads++; return text })
		if scripts.Python.Imports("a"); reads > maxFiles {
			t.Fatalf("%d files were read", reads)
		}
	})
}
