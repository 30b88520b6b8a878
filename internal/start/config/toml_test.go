package config

import "testing"

const sampleTOML = `# a run
LR = 8e-4
site."a.b" = 'C:\data'
numbers = [0x1F, 0o17, 0b11, +1_000, -0.0, 1e06, 5e+22, 1_0.2_5, -inf, +nan]
times = [1979-05-27T07:32:00Z, 1979-05-27 07:32:00.5, 1979-05-27, 07:32:00]
text = """
two\tlines \u007f
é😀"""
"" = {a.b = 1, c = [{}, []]}

[training]
steps = 10
compile = false
dtype = "auto"

[[stage]]
width = 1
[stage.opt]
name = "adam"
[[stage]]
width = 2

[deep.er]
x = 1
[deep]
y = 2
[empty]
`

func TestTomllibReadsTheResolvedFileAsMeant(t *testing.T) {
	file := save(t, "run.toml", sampleTOML)
	got := written(t, Request{File: file, Sweep: `--LR=1 --set training.steps=1e3 --set training.compile=yes --set training.dtype=16 ` +
		`--set stage[-1].width:=0.5 --set times[3]=08:00:00 --set empty={"a b": [1, "x"]}`})
	python(t, `
import tomllib
want, got = (tomllib.load(open(path, "rb")) for path in sys.argv[1:3])
want["LR"], want["stage"][1]["width"], want["times"][3], want["empty"] = 1.0, 0.5, datetime.time(8), {"a b": [1, "x"]}
want["training"] = {"steps": 1000, "compile": True, "dtype": 16}
same(got, want)
same(sys.argv[3], "1.0")
`, file, got.Path, got.lookup("LR").Value)
}

func TestWhatTOMLCannotHoldIsRefused(t *testing.T) {
	file := save(t, "run.toml", sampleTOML)
	for sweep, want := range map[string]string{
		"--LR=None":                 "TOML has no null",
		"--set numbers=[1, None]":   "TOML has no null",
		"--set training.steps=1e19": "64 bits",
		"--set times[0]=noon":       "replaces a date or time",
		"--set training.step=1":     "did you mean --set training.steps=1?",
	} {
		_, err := Resolve(Request{File: file, Sweep: sweep})
		wantError(t, err, want)
	}
}
