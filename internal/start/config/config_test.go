package config

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/start/environ"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

const sample = `LR: 1e-3
STEPS: 10
NAME: base
DEBUG: no
RESUME:
DAY: 2024-01-31
OPT: {eps: 1.0e-8, kind: adam, a.b=c: 1}
LAYERS: [64, 128, 256]
model:
  depth: 12
  blocks: [{width: 1}]
`

// save writes a file into a new working directory, so that messages are short.
func save(t *testing.T, name, content string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

func resolve(t *testing.T, req Request) *Result {
	t.Helper()
	result, err := Resolve(req)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, want)
	}
}

func keys(texts ...string) (edits []Edit) {
	for _, text := range texts {
		edits = append(edits, Edit{Key, text})
	}
	return edits
}

func (r *Result) lookup(name string) Var {
	for _, v := range r.Vars {
		if v.Name == name {
			return v
		}
	}
	return Var{}
}

func TestIsKey(t *testing.T) {
	for arg, want := range map[string]bool{
		"--LR=1": true, "--LR": true, "--L2_X=a": true, `--OPT["eps"]=x`: true, "--OPT.eps=x": true, "--MAX-LEN=1": true,
		"--lr=1": true, "--Timeout=1": true, "--_A=1": true, "--1=2": true,
		"--lr": false, "-LR=1": false, "LR=1": false, "--": false, "--=A": false,
	} {
		if got := IsKey(arg); got != want {
			t.Errorf("IsKey(%q) = %v", arg, got)
		}
	}
}

func TestEmptyRequestCostsNothing(t *testing.T) {
	result := resolve(t, Request{})
	if result.Vars != nil || result.Digest != "" || result.Path() != "" || result.Write() != nil {
		t.Errorf("got %+v", result)
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = Resolve(Request{}) }); n > 3 {
		t.Errorf("%v allocations", n)
	}
}

func TestWithoutFileValuesAreVariablesByteForByte(t *testing.T) {
	const odd = " 'a' $(b) = -- \xff\n"
	got := resolve(t, Request{
		Edits: []Edit{{Key, "A=1"}, {Env, "a.b-c=None"}, {Key, "B=1"}, {Key, "EMPTY="}, {Key, "A=" + odd}},
		Sweep: `--B='$HOME *' --env C=1 --env=D=2`,
	})
	want := []Var{
		{"A", odd, commandLine, true}, {"a.b-c", "None", commandLine, true}, {"B", "$HOME *", sweepVariable, true},
		{"EMPTY", "", commandLine, true}, {"C", "1", sweepVariable, true}, {"D", "2", sweepVariable, true},
	}
	if diff := cmp.Diff(want, got.Vars); diff != "" {
		t.Error(diff)
	}
}

func TestFileThenCommandLineThenSweep(t *testing.T) {
	file := save(t, "run.yaml", sample)
	got := resolve(t, Request{
		File:  file,
		Edits: []Edit{{Key, "LR=1"}, {Key, "LR=2e-4"}, {Key, "NAME=None"}, {Key, `OPT["kind"]=sgd`}, {Env, "STEPS=x"}, {Key, "MASTER_PORT=5"}},
		Sweep: `--NAME=7 --set OPT.eps=1 --set=model.depth=24`,
	})
	want := []Var{
		{"LR", "2e-4", commandLine, true}, {"STEPS", "x", commandLine, true}, {"NAME", "7", sweepVariable, true},
		{"DEBUG", "false", file, false}, {"RESUME", "", file, false}, {"DAY", "2024-01-31", file, false},
		{"OPT", `{"eps":1.0,"kind":"sgd","a.b=c":1}`, sweepVariable, true}, {"LAYERS", "[64,128,256]", file, false},
		{"MASTER_PORT", "5", commandLine, true},
	}
	if diff := cmp.Diff(want, got.Vars); diff != "" {
		t.Error(diff)
	}
	const content = `LR: 2.0e-4
STEPS: 10
NAME: "7"
DEBUG: no
RESUME: null
DAY: 2024-01-31
OPT:
  eps: 1.0
  kind: sgd
  "a.b=c": 1
LAYERS:
  - 64
  - 128
  - 256
model:
  depth: 24
  blocks:
    - width: 1
`
	if diff := cmp.Diff(content, string(got.Content)); diff != "" {
		t.Error(diff)
	}
	if plain := resolve(t, Request{File: file}); plain.Digest != got.Digest || plain.Path() == got.Path() {
		t.Errorf("overrides must change the path and not the digest: %s %s, %s %s", plain.Digest, plain.Path(), got.Digest, got.Path())
	}
	if other := resolve(t, Request{File: save(t, file, strings.Replace(sample, "depth: 12", `depth: "12"`, 1))}); other.Digest == got.Digest {
		t.Error("a changed file has the same digest")
	}
}

func TestPaths(t *testing.T) {
	file := save(t, "run.yaml", "A: {b: [1, {c: 2}], x.y=z: 3, 7: 4}\n")
	const inner = `{"b":[1,{"c":9}],"x.y=z":3,"7":4}`
	for text, want := range map[string]string{
		`A["b"][1]["c"]=9`: inner, `A['b'][1]['c']=9`: inner, `A[b][1][c]=9`: inner, `A.b[-1].c=9`: inner, `A.b.1.c=9`: inner,
		`A["x.y=z"]=9`: `{"b":[1,{"c":2}],"x.y=z":9,"7":4}`,
		`A[7]=9`:       `{"b":[1,{"c":2}],"x.y=z":3,"7":9}`,
	} {
		for _, kind := range []Kind{Key, Set} {
			if got := resolve(t, Request{File: file, Edits: []Edit{{kind, text}}}).lookup("A").Value; got != want {
				t.Errorf("%s gives %s, want %s", text, got, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	file := save(t, "run.yaml", sample)
	for name, c := range map[string]struct {
		req  Request
		want string
	}{
		"no equals":            {Request{Edits: keys("LR")}, "--LR: no value; write it as one word, --LR=VALUE"},
		"subscript, no file":   {Request{Edits: keys("A[0]=1")}, "--config"},
		"set, no file":         {Request{Edits: []Edit{{Set, "A=1"}}}, "--config"},
		"odd name, no file":    {Request{Edits: keys("A-B=1")}, "use --env"},
		"env without value":    {Request{Edits: []Edit{{Env, "A"}}}, "NAME=value"},
		"env without name":     {Request{Edits: []Edit{{Env, "=1"}}}, "needs a name"},
		"env with NUL":         {Request{Edits: []Edit{{Env, "A=\x00\n"}}}, "NUL"},
		"env too long":         {Request{Edits: keys("A=" + strings.Repeat("x", environ.MaxVariable))}, "128 KiB"},
		"typo":                 {Request{File: file, Edits: keys("SETPS=1")}, "run.yaml has no key SETPS; did you mean --STEPS=1?"},
		"plain variable":       {Request{File: file, Edits: keys("NCCL_DEBUG=INFO")}, "use --env"},
		"lower-case key":       {Request{File: file, Edits: keys("MODEL={}")}, "did you mean '--model={}'?"},
		"nested typo":          {Request{File: file, Edits: []Edit{{Set, "model.dept=1"}}}, "did you mean --set model.depth=1?"},
		"nothing near":         {Request{File: file, Edits: []Edit{{Set, "model.zzz=1"}}}, "the keys there are depth, blocks"},
		"index past the end":   {Request{File: file, Edits: keys("LAYERS[3]=1")}, "index from 0 to 2"},
		"name in a list":       {Request{File: file, Edits: keys("LAYERS[a]=1")}, "LAYERS is a list of 3"},
		"into a number":        {Request{File: file, Edits: keys("LR[0]=1")}, "LR is neither"},
		"open subscript":       {Request{File: file, Edits: keys(`OPT["eps=1`)}, "not closed"},
		"text after subscript": {Request{File: file, Edits: keys("LAYERS[0]x=1")}, "may follow"},
		"empty step":           {Request{File: file, Edits: []Edit{{Set, "model..depth=1"}}}, "name is missing"},
		"flag in sweep":        {Request{Sweep: "--log_dir=x", Flags: []string{"log-dir"}}, "RANKSHIM_OVERRIDES: --log_dir is rankshim's flag, not an override"},
		"word in sweep":        {Request{Sweep: "--A=b c"}, "c is not an override"},
		"sweep cut short":      {Request{Sweep: "--set"}, "nothing after it"},
		"open quote in sweep":  {Request{Sweep: "--A='b"}, "RANKSHIM_OVERRIDES: unterminated"},
		"typo in sweep":        {Request{File: file, Sweep: "--RL=1"}, "RANKSHIM_OVERRIDES: --RL=1: run.yaml has no key RL; did you mean --LR=1?"},
		"typo in lock":         {Request{File: file, Locks: []string{"STEP"}}, "--lock STEP: run.yaml has no key STEP; did you mean STEPS?"},
		"lock with a value":    {Request{File: file, Locks: []string{"LR=1"}}, "takes no value"},
		"add to a list":        {Request{File: file, Edits: []Edit{{Set, "+LAYERS[3]=1"}}}, "index from 0 to 2"},
		"add a list":           {Request{File: file, Edits: []Edit{{Set, "+new[0]=1"}}}, "replace it whole"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Resolve(c.req)
			wantError(t, err, c.want)
		})
	}
}

func TestLocks(t *testing.T) {
	file := save(t, "run.yaml", sample)
	for name, c := range map[string]struct {
		file, lock, sweep string
		refused           bool
	}{
		"the key":              {file, "LR", "--LR=5", true},
		"through --set":        {file, "LR", "--set LR=5", true},
		"through --env":        {file, "LR", "--env LR=5", true},
		"a child":              {file, "model", "--set model.blocks[0].width=2", true},
		"a parent":             {file, "model.depth", "--set model={depth:1}", true},
		"a parent removed":     {file, "model.depth", "--set model=None", true},
		"a parent's variable":  {file, `OPT["eps"]`, "--env OPT=x", true},
		"another spelling":     {file, "LAYERS[2]", "--LAYERS[-1]=1", true},
		"a plain variable":     {file, "SEED", "--env SEED=2", true},
		"the GPU list":         {file, "CUDA_VISIBLE_DEVICES", "--CUDA_VISIBLE_DEVICES=", true},
		"no file":              {"", "SEED", "--SEED=2", true},
		"no file, not yet set": {"", "LR", "--LR=2", true},
		"another key":          {file, "LR", "--STEPS=5", false},
		"a sibling":            {file, "OPT.eps", "--OPT[kind]=sgd", false},
		"the same value":       {file, "STEPS", "--STEPS=10", false},
		"the command line":     {"", "SEED", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Resolve(Request{File: c.file, Edits: []Edit{{Env, "SEED=1"}}, Sweep: c.sweep, Locks: []string{c.lock}})
			if c.refused {
				wantError(t, err, "changes "+c.lock+", which is locked")
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLaunchVariables(t *testing.T) {
	file := save(t, "run.yaml", "CUDA_VISIBLE_DEVICES: 0\nHIP_VISIBLE_DEVICES: null\n")
	got := resolve(t, Request{File: file, Edits: keys("CUDA_VISIBLE_DEVICES=0,1", "ROCR_VISIBLE_DEVICES=", "MASTER_ADDR=a")})
	want := []Var{
		{"CUDA_VISIBLE_DEVICES", "0,1", commandLine, true}, {"ROCR_VISIBLE_DEVICES", "", commandLine, true}, {"MASTER_ADDR", "a", commandLine, true},
	}
	if diff := cmp.Diff(want, got.Vars); diff != "" {
		t.Error(diff)
	}
}

func TestKeysThatExecWouldRejectStayInTheFile(t *testing.T) {
	longest := strings.Repeat("x", environ.MaxVariable-len("A=\x00"))
	content := `Z: "a\0b"` + "\nY: x" + longest + "\ntext: &text " + longest + "\n"
	for _, name := range strings.Split("ABCDEFGHIJ", "") {
		content += name + ": *text\n"
	}
	got := resolve(t, Request{File: save(t, "run.yaml", content)})
	if len(got.Warnings) != 3 || len(got.Vars) != 7 || len(got.Content) < 12*len(longest) {
		t.Fatalf("%d variables, %d bytes, warnings %q", len(got.Vars), len(got.Content), got.Warnings)
	}
	for i, want := range []string{"Z is not exported", "Y is not exported", "H is not exported"} {
		if !strings.HasPrefix(got.Warnings[i], want) {
			t.Errorf("got %q, want %q", got.Warnings[i], want)
		}
	}
}

func TestJSONStaysJSON(t *testing.T) {
	const want = "{\n  \"Z\": 123456789012345678901234567890,\n  \"LR\": 1.0e-4,\n  \"e\": [],\n  \"m\": {\n    \"s\": \"no\"\n  }\n}\n"
	for _, name := range []string{"run.json", "run.JSON", "run"} {
		file := save(t, name, `{"Z": 123456789012345678901234567890, "LR": 0.5, "e": [], "m": {"s": "no"}}`)
		got := resolve(t, Request{File: file, Edits: keys("LR=1e-4")})
		if string(got.Content) != want || filepath.Ext(got.Path()) != filepath.Ext(name) {
			t.Errorf("%s gives %s:\n%s", name, got.Path(), got.Content)
		}
	}
}
