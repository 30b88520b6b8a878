package config

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/sys/words"
)

const trainerConfig = `seed: 1
timeout: 5
learning_rate: 0.1
models: {a: 1}
optim: {lr: 0.1, betas: [0.9, 0.99], "a.b": 1}
sched: {lr: 0.2, warmup: 10}
`

func TestNearestKey(t *testing.T) {
	file := save(t, "run.yaml", trainerConfig)
	for text, want := range map[string]string{
		"sed=7": "mean --seed=7?", "learning-rate=1": "mean --learning_rate=1?", "SEED=7": "mean --seed=7?", "warmup=5": "mean --sched.warmup=5?",
		"shed.lr=1": "mean --sched.lr=1?", "optm.lrr=1": "mean --optim.lr=1?", "optim.a.b=2": `mean '--optim["a.b"]=2'?`, "sed:=x": "mean --seed:=x?",
		"timout=9": "mean --set timeout=9?", "model=big": "the keys there are seed,", "optim.wd=0.1": "write --set +optim.wd=0.1",
	} {
		_, err := Resolve(Request{File: file, Edits: keys(text), Flags: []string{"timeout"}})
		wantError(t, err, want)
	}
}

func TestNoHintLeadsToAnotherError(t *testing.T) {
	file, hints := save(t, "run.yaml", trainerConfig), 0
	step := rapid.SampledFrom(strings.Fields("seed sed SEED timout optim optm lr lrr betas beta 0 5 models model a sched warm"))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(step, 1, 3).Draw(t, "path"), ".") + rapid.SampledFrom([]string{"=1", "=x y", ":=0.5", "=[1", "={}"}).Draw(t, "value")
		req := Request{File: file, Sweep: words.Quote("--" + text), Locks: []string{"sched.lr"}, Flags: []string{"timeout"}}
		_, err := Resolve(req)
		if err == nil {
			return
		}
		for _, m := range regexp.MustCompile(`did you mean (.*?)\?|add the key, write ([^;]*)`).FindAllStringSubmatch(err.Error(), -1) {
			req.Sweep = m[1] + m[2]
			hints++
			if _, next := Resolve(req); next != nil {
				t.Fatalf("%v\nleads to %v", err, next)
			}
		}
	})
	if hints < 50 {
		t.Errorf("only %d hints were tried", hints)
	}
}
