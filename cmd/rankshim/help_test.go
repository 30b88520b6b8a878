package main

import (
	"strings"
	"testing"
)

const screenRows, screenColumns = 24, 80

func TestHelpShowsTheUsualJobFirst(t *testing.T) {
	firstScreen, _, found := strings.Cut(help(), "\n  --")
	if !found || !strings.Contains(firstScreen, "\nExamples:\n  srun rankshim -- python train.py ") {
		t.Errorf("the usual job is not the first example, ahead of the flags:\n%s", firstScreen)
	}
	if rows := strings.Count(firstScreen, "\n"); rows > screenRows {
		t.Errorf("%d lines come before the first flag", rows)
	}
}

func TestEachHelpGroupFitsAScreen(t *testing.T) {
	for group := range strings.SplitSeq(help(), "\n\n") {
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
