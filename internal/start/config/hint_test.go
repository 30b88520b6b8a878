package config

import "testing"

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
