package config

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

func TestMain(m *testing.M) {
	tier.SeedRapid()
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
	if err == nil || !strings.Contains(words.Explain(err), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, want)
	}
}

func keys(texts ...string) (edits []Edit) {
	for _, text := range texts {
		edits = append(edits, Edit{Key, text})
	}
	return edits
}

func typed(name, value string) Var {
	return Var{Name: name, Value: value, Source: commandLine, Overridden: true}
}

func swept(name, value string) Var {
	return Var{Name: name, Value: value, Source: sweepVariable, Overridden: true}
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
	if result.Vars != nil || result.Digest != "" || result.File != "" {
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
		typed("A", odd), typed("a.b-c", "None"), swept("B", "$HOME *"), typed("EMPTY", ""), swept("C", "1"), swept("D", "2"),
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
	kept := func(name, value string) Var { return Var{Name: name, Value: value, Source: file} }
	want := []Var{
		typed("LR", "2e-4"), typed("STEPS", "x"), swept("NAME", "7"), kept("DEBUG", "false"), kept("RESUME", ""), kept("DAY", "2024-01-31"),
		swept("OPT", `{"eps":1.0,"kind":"sgd","a.b=c":1}`), kept("LAYERS", "[64,128,256]"), typed("MASTER_PORT", "5"),
	}
	if diff := cmp.Diff(want, got.Vars); diff != "" {
		t.Error(diff)
	}
	content := strings.NewReplacer("1e-3", "2.0e-4", "base", `"7"`, "1.0e-8", "1.0", "adam", "sgd", "depth: 12", "depth: 24").Replace(sample)
	if diff := cmp.Diff(content, string(got.Content)); diff != "" {
		t.Error(diff)
	}
}

func TestDigestIsOfWhatNodesMustShare(t *testing.T) {
	digest := func(content string, req Request) string {
		req.Args = []string{save(t, "run.yaml", content)}
		req.Edits = append(req.Edits, Edit{Key, "a=2"})
		return resolve(t, req).Digest
	}
	base := digest("a: 1\nb: 1e-4\n", Request{})
	for name, c := range map[string]struct {
		content string
		req     Request
		same    bool
	}{
		"another layout":        {"{b: 0.0001, a: 5} # why", Request{}, true},
		"a node's own variable": {"a: 1\nb: 1e-4\n", Request{Edits: []Edit{{Env, "IFACE=ib0"}, {Key, "CUDA_VISIBLE_DEVICES=1"}}}, true},
		"another type":          {"a: 1\nb: '1e-4'\n", Request{}, false},
		"another override":      {"a: 1\nb: 1e-4\n", Request{Sweep: "--b=1"}, false},
		"an upper-case key":     {"a: 1\nb: 1e-4\n", Request{Edits: keys("LR=1")}, false},
		"a sweep's variable":    {"a: 1\nb: 1e-4\n", Request{Sweep: "--env TRIAL=1"}, false},
	} {
		if same := digest(c.content, c.req) == base; same != c.same {
			t.Errorf("%s: the digest is the same: %t", name, same)
		}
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
		"too many steps":       {Request{File: file, Edits: []Edit{{Set, "+" + strings.Repeat("a.", maxDepth) + "b=1"}}}, "64 steps at most"},
		"too deep in all":      {Request{File: file, Edits: []Edit{{Set, "+" + strings.Repeat("a.", maxDepth-1) + "b=[[1]]"}}}, "more than 64 deep"},
		"add a list":           {Request{File: file, Edits: []Edit{{Set, "+new[0]=1"}}}, "replace it whole"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Resolve(c.req)
			wantError(t, err, c.want)
		})
	}
}

func TestLocks(t *testing.T) {
	file := save(t, "run.yaml", sample+"width: &width 8\nhead: *width\n")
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
		"its anchor":           {file, "head", "--width=9", true},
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

func TestTheOverrideThatBreaksALockIsNamed(t *testing.T) {
	_, err := Resolve(Request{File: save(t, "run.yaml", sample), Locks: []string{"NAME", "STEPS"}, Sweep: "--LR=1 --LR=2 --STEPS=3 --LR=4 --LR=5"})
	wantError(t, err, "--STEPS=3 changes STEPS")
}

func TestLaunchVariables(t *testing.T) {
	file := save(t, "run.yaml", "CUDA_VISIBLE_DEVICES: 0\nHIP_VISIBLE_DEVICES: null\n")
	got := resolve(t, Request{File: file, Edits: keys("CUDA_VISIBLE_DEVICES=0,1", "ROCR_VISIBLE_DEVICES=", "MASTER_ADDR=a")})
	want := []Var{typed("CUDA_VISIBLE_DEVICES", "0,1"), typed("ROCR_VISIBLE_DEVICES", ""), typed("MASTER_ADDR", "a")}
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
	if len(got.Warnings) != 3 || len(got.Vars) != 7 || string(got.Content) != content {
		t.Fatalf("%d variables, %d bytes, warnings %q", len(got.Vars), len(got.Content), got.Warnings)
	}
	for i, want := range []string{"Z is not exported", "Y is not exported", "H is not exported"} {
		if !strings.HasPrefix(got.Warnings[i], want) {
			t.Errorf("got %q, want %q", got.Warnings[i], want)
		}
	}
}
