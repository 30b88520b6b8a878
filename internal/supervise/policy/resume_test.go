package policy

import (
	"cmp"
	"strings"
	"testing"
	"time"
)

// TestResuming plays a job's life. A step is one of:
//
//	a b c   a search that finds these, oldest first, or with "-" nothing
//	fail    the attempt fails; with "lost", by a node's fault
//	end a   the warned job is over, with these matches; the next step is a new launch's
//
// Each search and each end adds to the result what was chosen, "requeue" or "STOP".
func TestResuming(t *testing.T) {
	for name, c := range map[string]struct{ steps, want string }{
		"the newest":                     {"-; fail; c1; fail; c1 c2", "- c1 c2"},
		"one back, and only once":        {"c1 c2 c3; fail; c1 c2 c3; fail; c1 c2 c3; fail; c1 c2 c3; fail; c1 c2 c3", "c3 c3 c2 c2 c2"},
		"never back to nothing":          {"c1; fail; c1; fail; c1", "c1 c1 c1"},
		"nor to the one passed over":     {"c1 c2; fail; c1 c2; fail; c1 c2; fail; c2", "c2 c2 c1 STOP"},
		"a save starts the count anew":   {"c1 c2; fail; c1 c2; fail; c1 c2 c3; fail; c1 c2 c3", "c2 c2 c3 c3"},
		"so does a node's fault":         {"c1 c2; fail; c1 c2; lost; c1 c2; fail; c1 c2", "c2 c2 c2 c2"},
		"a save below the one passed":    {"c10 c20; fail; c10 c20; fail; c10 c20; fail; c10 c20 c15", "c20 c20 c10 c15"},
		"a vanished folder":              {"c1; fail; -", "c1 STOP"},
		"one that vanishes in the queue": {"c1; end c1; -", "c1 requeue STOP"},
		"numbers against the times":      {"c1500 c500", "STOP"},
		"in a folder's name":             {"r2/c1500/done r2/c500/done", "STOP"},
		"two numbers differ":             {"e2-s10 e1-s20", "e1-s20"},
		"a loss is no number":            {"loss0.52 loss0.31", "loss0.31"},
		"what this launch saved wins":    {"slot1; fail; slot1 slot0; fail; slot1 slot0", "slot1 slot0 slot0"},
		"also after a requeue":           {"slot1; end slot1 slot0; slot1 slot0", "slot1 requeue slot0"},
		"but not a copy made meanwhile":  {"c1; end c1 c2; c1 c2 c3 c0", "c1 requeue STOP"},
		"three launches without a save":  {"-; end -; -; end -; -; end -", "- requeue - requeue - STOP"},
		"three after one that saved":     {"-; end c1; c1; end c1; c1; end c1; c1; end c1", "- requeue c1 requeue c1 requeue c1 STOP"},
		"every third launch saves":       {"c1; end c1; c1; end c1; c1; end c1 c2; c1 c2; end c1 c2", "c1 requeue c1 requeue c1 requeue c2 requeue"},
	} {
		past, requeues, saved := *NewPast([]string{"a", "b", "s"}, 1), 0, map[string]time.Time{}
		var got []string
		for step := range strings.SplitSeq(c.steps, "; ") {
			paths, isEnd := strings.CutPrefix(step, "end ")
			r := Report{Outcome: Searched, Requeues: requeues}
			switch {
			case step == "fail":
				r.Outcome = Failed
			case step == "lost":
				r.Outcome, r.Findings = Failed, found(Lost, "", "b")
			case isEnd:
				r.Outcome, r.Warned, r.Reviewed = Over, true, true
				requeues++
			}
			for path := range strings.FieldsSeq(paths) {
				if _, known := saved[path]; !known {
					saved[path] = time.Unix(int64(len(saved)), 0)
				}
				if path != "-" {
					r.Matches = append(r.Matches, Checkpoint{path, saved[path]})
				}
			}
			var d Decision
			switch d, past = Next(Rules{MaxRestarts: 9, OwnSteps: true, Requeue: true}, past, r); {
			case d.Refusal != "":
				got = append(got, "STOP")
			case d.Do == Requeue:
				got = append(got, "requeue")
			case d.Do == GoOn:
				got = append(got, cmp.Or(d.Resume.Path, "-"))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: want %s, got %v", name, c.want, got)
		}
	}
}
