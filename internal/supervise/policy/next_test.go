package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/start/roster"
)

func found(kind Kind, what string, nodes ...string) (findings []Finding) {
	for _, node := range nodes {
		findings = append(findings, Finding{Kind: kind, Node: node, What: what})
	}
	return findings
}

func TestNext(t *testing.T) {
	const gone, ecc = "GPU 0 is lost", "GPU 0 had an ECC error"
	plain, managed := Rules{MaxRestarts: 2}, Rules{MaxRestarts: 2, OwnSteps: true}
	all := []string{"a", "b", "c"}
	failed := func(findings ...Finding) Report { return Report{Outcome: Failed, Findings: findings, Answered: all} }
	hindered := func(passed bool, findings []Finding) Report {
		return Report{Outcome: Hindered, Findings: findings, Passed: passed, Answered: all}
	}
	onlyAnswered := func(r Report, nodes ...string) Report { r.Answered = nodes; return r }
	replaceB := Decision{Do: Restart, NewStep: true, Replaced: "b by s"}
	nobody := Decision{NobodysFault: true, NotRestarted: "no node has done better"}

	for name, c := range map[string]struct {
		rules   Rules
		nodes   string   // the active ones, and after a "+" the spares
		reports []Report // the decision on the last one is checked
		want    Decision // NotRestarted need only begin so
	}{
		"a success":                {plain, "abc", []Report{{Outcome: Succeeded}}, Decision{}},
		"a runner's success":       {plain, "abc", []Report{{Outcome: Succeeded, MoreRunners: true}}, Decision{Do: NextRunner}},
		"a bug":                    {plain, "abc", []Report{failed()}, Decision{Do: Restart}},
		"a bug uses no spare":      {managed, "abc+s", []Report{failed()}, Decision{Do: Restart}},
		"a bug, with zero spares":  {managed, "abc", []Report{failed()}, Decision{Do: Restart, NewStep: true}},
		"the last restart":         {plain, "abc", []Report{{Outcome: Failed, Restart: 2}}, Decision{}},
		"a failure after a signal": {plain, "abc", []Report{{Outcome: Failed, Signalled: true}}, Decision{}},
		"a hang while exiting":     {plain, "abc", []Report{{Outcome: Failed, HungAtExit: true}}, Decision{NotRestarted: "every rank had finished"}},
		"MPI":                      {plain, "abc", []Report{{Outcome: Failed, UsedMPI: true}}, Decision{NotRestarted: "the trainer uses MPI"}},
		"MPI, with spares":         {managed, "abc+s", []Report{{Outcome: Failed, UsedMPI: true}}, Decision{Do: Restart, NewStep: true}},

		"a warning":                    {Rules{Requeue: true}, "abc", []Report{{Outcome: Over, Warned: true}}, Decision{Do: Requeue}},
		"no warning":                   {Rules{Requeue: true}, "abc", []Report{{Outcome: Over}}, Decision{}},
		"a warning, without --requeue": {plain, "abc", []Report{{Outcome: Over, Warned: true}}, Decision{}},

		"a lost node":                 {plain, "abc", []Report{failed(found(Lost, "", "b")...)}, Decision{}},
		"a lost node, with a spare":   {managed, "abc+s", []Report{failed(found(Lost, "", "b", "b")...)}, replaceB},
		"two, with one spare":         {managed, "abc+s", []Report{failed(found(Lost, "", "b", "c")...)}, Decision{NotRestarted: "no spare", BadNodes: "b,c"}},
		"one after the other":         {managed, "abc+s", []Report{failed(found(Lost, "", "b")...), failed(found(Lost, "", "s")...)}, Decision{NotRestarted: "no spare", BadNodes: "b,s"}},
		"a replaced node's next task": {managed, "abc+s", []Report{failed(found(Lost, "", "b")...), hindered(false, found(Lost, "", "b"))}, Decision{Do: GoOn}},
		"a node that gave up on us":   {managed, "abc+s", []Report{failed(found(Dropped, "", "b")...)}, Decision{Do: Restart, NewStep: true}},
		"lost before the start":       {managed, "abc+s", []Report{hindered(false, found(Lost, "", "b"))}, Decision{Do: Retry, NewStep: true, Replaced: "b by s"}},

		"an unkillable process":    {plain, "abc", []Report{hindered(false, found(Unkillable, "", "b"))}, Decision{Do: GoOn}},
		"unkillable, with a spare": {managed, "abc+s", []Report{failed(found(Unkillable, "", "b")...)}, replaceB},
		"two hangs at one line":    {managed, "abc+s", []Report{failed(found(Hung, "x:1", "b")...), failed(found(Hung, "x:1", "b")...)}, Decision{Do: Restart}},
		"two hangs on two nodes":   {managed, "abc+s", []Report{failed(found(Hung, "x:1", "a")...), failed(found(Hung, "x:2", "b")...)}, Decision{Do: Restart}},
		"two hangs at two lines":   {managed, "abc+s", []Report{failed(found(Hung, "x:1", "b")...), failed(found(Hung, "x:2", "b")...)}, replaceB},
		"the same, with no spare":  {plain, "abc", []Report{failed(found(Hung, "x:1", "b")...), failed(found(Hung, "x:2", "b")...)}, Decision{Do: Restart}},

		"a lost GPU": {plain, "abc", []Report{failed(found(GPUFault, gone, "b")...)},
			Decision{NotRestarted: "a node is bad", BadNodes: "b", Evidence: []Evidence{{"b", gone}}}},
		"a lost GPU at the first start": {managed, "abc+s", []Report{hindered(false, found(GPUFault, gone, "b"))},
			Decision{Do: Retry, NewStep: true, Replaced: "b by s", Evidence: []Evidence{{"b", gone}}}},
		"a lost GPU on the only node": {Rules{}, "a", []Report{onlyAnswered(failed(found(GPUFault, gone, "a")...), "a")},
			Decision{BadNodes: "a", Evidence: []Evidence{{"a", gone}}}},
		"a lost GPU on every node": {plain, "abc", []Report{failed(append(found(GPUFault, gone, "a", "b"), found(GPUFault, "GPU 7 is lost", "c")...)...)},
			Decision{Do: Restart, Evidence: []Evidence{{"", gone}}}},
		"on every node that answered": {Rules{}, "abc", []Report{onlyAnswered(failed(found(GPUFault, gone, "a", "b")...), "a", "b")},
			Decision{Evidence: []Evidence{{"", gone}}}},
		"on the one node that answered": {Rules{}, "abc", []Report{onlyAnswered(failed(found(GPUFault, gone, "a")...), "a")},
			Decision{Evidence: []Evidence{{"a", gone}}}},
		"another GPU is lost": {managed, "abc+s", []Report{failed(found(OtherGPULost, gone, "b", "b")...)},
			Decision{Do: Restart, NewStep: true, Replaced: "b by s", Evidence: []Evidence{{"b", gone}}}},
		"another GPU, with no restart": {Rules{}, "abc", []Report{failed(found(OtherGPULost, gone, "b")...)},
			Decision{BadNodes: "b", Evidence: []Evidence{{"b", gone}}}},
		"another GPU, with no spare": {plain, "abc", []Report{failed(append(found(OtherGPULost, gone, "b"), found(NCCLError, "", "a")...)...)},
			Decision{Do: Restart}},
		"another GPU, and NCCL fails there": {plain, "abc", []Report{failed(append(found(OtherGPULost, gone, "b"), found(NCCLError, "", "b")...)...)},
			Decision{NotRestarted: "a node is bad", BadNodes: "b", Evidence: []Evidence{{"b", gone}}}},
		"another task's GPU": {Rules{}, "abc", []Report{failed(append(found(OtherGPULost, "GPU 0 is not ours", "b"), found(GPUFault, gone, "b")...)...)},
			Decision{BadNodes: "b", Evidence: []Evidence{{"b", gone}}}},
		"another GPU on every node": {managed, "abc+s", []Report{failed(found(OtherGPULost, gone, all...)...)}, Decision{Do: Restart}},
		"an ECC error": {managed, "abc+s", []Report{failed(found(ECCError, ecc, "b")...)},
			Decision{Do: Restart, NewStep: true, Replaced: "b by s", Evidence: []Evidence{{"b", ecc}}}},
		"an ECC error, with no spare":       {plain, "abc", []Report{failed(found(ECCError, ecc, "b")...)}, Decision{Do: Restart}},
		"an ECC error, with the spare gone": {managed, "abc+s", []Report{failed(append(found(ECCError, ecc, "a"), found(Lost, "", "b")...)...)}, replaceB},
		"an ECC error on every node":        {managed, "abc+s", []Report{failed(append(found(ECCError, ecc, "b"), found(ECCError, "", "a", "c")...)...)}, Decision{Do: Restart}},

		"a failed check":            {Rules{}, "abc", []Report{hindered(true, found(FailedStart, "", "b"))}, Decision{BadNodes: "b"}},
		"the same, with a spare":    {managed, "abc+s", []Report{hindered(true, found(FailedStart, "", "b"))}, Decision{Do: Retry, NewStep: true, Replaced: "b by s"}},
		"a check that all fail":     {managed, "abc+s", []Report{hindered(false, found(FailedStart, "", all...))}, nobody},
		"a signal before any pass":  {managed, "abc+s", []Report{{Outcome: Refused, Findings: found(FailedStart, "", "b")}}, Decision{}},
		"a lone node fails a check": {managed, "a+st", []Report{hindered(false, found(FailedStart, "", "a"))}, Decision{Do: Retry, NewStep: true, Replaced: "a by s", OnTrial: true}},
		"and so does its spare":     {managed, "a+st", []Report{hindered(false, found(FailedStart, "", "a")), hindered(false, found(FailedStart, "", "s"))}, nobody},
		"or its spare passes":       {managed, "a+st", []Report{hindered(false, found(FailedStart, "", "a")), {Outcome: Failed, Restart: 2}}, Decision{BadNodes: "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			active, spare, _ := strings.Cut(c.nodes, "+")
			past := *NewPast(strings.Split(active+spare, ""), len(spare))
			var got Decision
			for _, report := range c.reports {
				given, before := past, past.clone()
				got, past = Next(c.rules, past, report)
				if diff := cmp.Diff(before, given, cmp.AllowUnexported(Past{})); diff != "" {
					t.Errorf("Next changed its argument:\n%s", diff)
				}
			}
			if c.want.NotRestarted != "" && strings.HasPrefix(got.NotRestarted, c.want.NotRestarted) {
				got.NotRestarted = c.want.NotRestarted
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestASpareMustFit(t *testing.T) {
	shapes := func(node string, gpus int) []roster.Shape {
		return []roster.Shape{{Node: "a", Workers: 2, GPUs: 2}, {Node: node, Workers: 2, GPUs: gpus}}
	}
	past := NewPast([]string{"a", "b", "s"}, 1)
	if misfits := past.Misfits(0, shapes("b", 1)); len(misfits) != 1 || past.Newcomers("a warning") != nil {
		t.Errorf("in the first step, want only b's missing GPU found, got %v", misfits)
	}
	past.Accept(0, shapes("b", 2))
	_, next := Next(Rules{OwnSteps: true}, *past, Report{Outcome: Hindered, Findings: found(Lost, "", "b")})
	for _, findings := range [][]Finding{next.Misfits(0, shapes("s", 1)), next.Newcomers("a warning")} {
		if len(findings) != 1 || findings[0].Node != "s" {
			t.Errorf("want the spare found, got %v", findings)
		}
	}
	if misfits := next.Misfits(0, shapes("s", 2)); misfits != nil {
		t.Errorf("a spare that is alike gave %v", misfits)
	}
}
