package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/start/flags"
)

const screenRows, screenColumns = 24, 80

func TestHelpShowsTheUsualJobFirst(t *testing.T) {
	firstScreen, _, found := strings.Cut(help(false), "\n  --")
	if !found || !strings.Contains(firstScreen, "\nExamples:\n  srun rankshim -- python train.py ") {
		t.Errorf("the usual job is not the first example, ahead of the flags:\n%s", firstScreen)
	}
	if rows := strings.Count(firstScreen, "\n"); rows > screenRows {
		t.Errorf("%d lines come before the first flag", rows)
	}
}

func TestEachHelpGroupFitsAScreen(t *testing.T) {
	for group := range strings.SplitSeq(help(false)+"\n"+help(true), "\n\n") {
		lines := strings.Split(group, "\n")
		if len(lines) > screenRows {
			t.Errorf("%s has %d lines", lines[0], len(lines))
		}
		if lines[0] == "Launchers:" { // the completions read the names from one line
			continue
		}
		for _, line := range lines {
			if len(line) > screenColumns {
				t.Errorf("%d columns: %s", len(line), line)
			}
		}
	}
}

func TestHelpIsShortUnlessVerbose(t *testing.T) {
	short, long := shell(t, "rankshim --help"), shell(t, "rankshim --help --verbose")
	if lines := strings.Count(short, "\n"); lines > 50 || !strings.HasSuffix(short, "rankshim --help --verbose\n") {
		t.Errorf("want at most 50 lines, of which the last leads to the rest; got %d:\n%s", lines, short)
	}
	for _, f := range flags.All() {
		line := "\n  --" + f.Name + " "
		if inShort, inLong := strings.Contains(short, line), strings.Contains(long, line); inShort != f.Everyday() || !inLong {
			t.Errorf("--%s is in the short help: %t, and in the long one: %t", f.Name, inShort, inLong)
		}
	}
}

func TestHelpExamplesWorkAsTyped(t *testing.T) {
	// The launchers start one task, and the trainers show what they got.
	const site = `mkdir bin; PATH=$PWD/bin:$PATH
		program() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
		program bin/srun 'exec "$@"'; cp bin/srun bin/mpirun
		program bin/squeue 'echo 1234 $(id -u) PENDING'
		program bin/python 'echo rank $RANK of $WORLD_SIZE $LR ${3:+$(cat "$3")}'; cp bin/python trainer
		printf 'optim:\n  lr: 0.1\n' >run.yaml; touch train.py
	`
	wants := []string{
		`^rank 0 of 1\n$`,
		`^(rank [01] of 2\n){2}$`,
		`^NODES .*\n.*\n\nlauncher +none\nranks +1\n`,
		`job 1234 is pending`,
		`^rank 0 of 1 0.01\n$`,
		`^rank 0 of 1 optim: lr: 3.0e-4\n$`,
		`^rank 0 of 1\n$`,
	}
	examples := regexp.MustCompile(`(?m)^  (\w+ )?rankshim .*`).FindAllString(help(false), -1)
	if len(examples) != len(wants) {
		t.Fatalf("want %d examples, got %q", len(wants), examples)
	}
	for i, example := range examples {
		if got := shell(t, site+example); !regexp.MustCompile(wants[i]).MatchString(got) {
			t.Errorf("%s\nwant %s, got %q", example, wants[i], got)
		}
	}
}
